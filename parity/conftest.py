"""Comparisons with timm and transformers. They need PyTorch and the Hugging Face hub."""

import os
from importlib import resources

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture(scope="session")
def photos():
    """Photographs that scikit-image ships, or those in the folder that PARITY_PHOTOS names."""
    if folder := os.environ.get("PARITY_PHOTOS"):
        return sorted(os.path.join(folder, name) for name in os.listdir(folder))
    data = resources.files("skimage") / "data"
    return [str(data / name) for name in ("chelsea.png", "coffee.png", "astronaut.png")]
