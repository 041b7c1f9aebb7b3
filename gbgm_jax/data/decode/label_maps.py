"""Mask files, which hold a number for each pixel."""

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, opened
from gbgm_jax.errors import require

IGNORED = 255  # The label of a pixel that is neither trained on nor scored.


def read_values(file: File, red_only: bool = False) -> np.ndarray:
    """A mask file's numbers, as uint8 `[H, W]`: its palette indices or grey levels.

    A mask in colour is an error, unless `red_only` says that its red channel holds the numbers.
    """
    name = file[1]
    with opened(*file, raw=True) as image:
        require(image.format != "JPEG", "a JPEG blurs labels; save masks as PNG")
        values = np.asarray(image.convert("L") if image.mode == "1" else image)
        bands = image.getbands()
    if values.ndim == 3:
        grey = red_only or "G" not in bands or (values[..., :3] == values[..., :1]).all()
        require(grey, f"{name} is in colour; a mask must hold class numbers, as grey or a palette")
        values = values[..., 0]
    labels = values.astype(np.uint8)
    require((labels == values).all(), f"{name} has labels that are not whole numbers up to 255")
    return labels


def read_mask(file: File, image: Image.Image, red_only: bool = False) -> np.ndarray:
    """`read_values`, for a mask that must have the size of its `image`."""
    values = read_values(file, red_only)
    height, width = values.shape
    require(
        (width, height) == image.size,
        f"{file[1]} is {width}x{height}, but its image is {image.width}x{image.height}",
    )
    return values
