"""Parts of a page: random crops for training, and overlapping tiles that cover it."""

import itertools
from typing import NamedTuple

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


class Tile(NamedTuple):
    """Its corner on the page, and the rows and columns of its own that it answers for."""

    top: int
    left: int
    rows: tuple[int, int]
    cols: tuple[int, int]


def tiles(height: int, width: int, side: int) -> list[Tile]:
    """On the JPEG grid, and overlapping by about an eighth; each pixel belongs to one."""
    spans = itertools.product(_spans(height, side), _spans(width, side))
    return [Tile(top, left, rows, cols) for (top, rows), (left, cols) in spans]


def _spans(length: int, side: int) -> list[tuple[int, tuple[int, int]]]:
    blocks = max(0, -(-(length - side) // _BLOCK))  # Where the last tile starts.
    reach = max(1, side * 7 // 8 // _BLOCK)
    starts = (_BLOCK * np.linspace(0, blocks, 1 - (-blocks // reach)).round().astype(int)).tolist()
    edges = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), length]
    return [(s, (edges[i] - s, edges[i + 1] - s)) for i, s in enumerate(starts)]
