"""Random crops of a page, for training."""

import numpy as np
from PIL import Image

_BLOCK = 8


def window(array: np.ndarray, top: int, left: int, side: int, fill: int = 0) -> np.ndarray:
    """A square of an array, filled where it passes the lower and right edges."""
    part = array[top : top + side, left : left + side]
    spare = [(0, side - length) for length in part.shape[:2]] + [(0, 0)] * (array.ndim - 2)
    return np.pad(part, spare, constant_values=fill)


def random_crop(
    image: Image.Image,
    maps: np.ndarray,
    side: int,
    aligned: bool,
    scale: tuple[float, float] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A crop of the page and of its `[H, W, C]` maps, around a pixel that the first map marks.

    Half of the crops that need not be `aligned` are rescaled. Also returns whether it came out
    on the page's JPEG grid.
    """
    size = image.size
    if scale and not aligned and rng.random() < 0.5:
        width, height = np.ceil(np.multiply(size, rng.uniform(*scale))).astype(int).tolist()
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        maps = np.asarray(Image.fromarray(maps).resize(image.size, Image.Resampling.NEAREST))
    marked, last = np.flatnonzero(maps[..., 0]), np.maximum(np.subtract(maps.shape[:2], side), 0)
    pixel = np.unravel_index(
        rng.choice(marked if len(marked) else maps[..., 0].size), maps.shape[:2]
    )
    corner = np.clip(pixel - rng.integers(side, size=2), 0, last)
    if aligned:
        corner -= corner % _BLOCK
    on_grid = image.size == size and not (corner % _BLOCK).any()
    top, left = corner.tolist()
    return window(np.asarray(image), top, left, side, 255), window(maps, top, left, side), on_grid
