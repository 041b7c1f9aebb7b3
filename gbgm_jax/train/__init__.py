"""The one trainer, for every task, and the models that it has trained."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbgm_jax.train.launch import train
    from gbgm_jax.train.trained import load_trained

_MODULES = {"load_trained": "trained", "train": "launch"}
__all__ = ["load_trained", "train"]


def __getattr__(name: str) -> object:
    # On first use, since these need the config, and the config needs this package's options.
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"gbgm_jax.train.{_MODULES[name]}"), name)
