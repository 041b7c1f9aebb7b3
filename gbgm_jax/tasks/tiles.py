"""Overlapping squares that cover a large image."""

import itertools
from typing import NamedTuple

import numpy as np

_BLOCK = 8  # They start on the grid of a JPEG's blocks.


class Tile(NamedTuple):
    """Its corner in the image, and the rows and columns of its own that it answers for."""

    top: int
    left: int
    rows: tuple[int, int]
    cols: tuple[int, int]


def tiles(height: int, width: int, side: int) -> list[Tile]:
    """Squares of this `side`, which overlap by about an eighth. Each pixel belongs to one."""
    spans = itertools.product(_spans(height, side), _spans(width, side))
    return [Tile(top, left, rows, cols) for (top, rows), (left, cols) in spans]


def _spans(length: int, side: int) -> list[tuple[int, tuple[int, int]]]:
    blocks = max(0, -(-(length - side) // _BLOCK))  # Where the last tile starts.
    reach = max(1, side * 7 // 8 // _BLOCK)
    starts = (_BLOCK * np.linspace(0, blocks, 1 - (-blocks // reach)).round().astype(int)).tolist()
    edges = [0, *((a + side + b) // 2 for a, b in itertools.pairwise(starts)), length]
    return [(s, (edges[i] - s, edges[i + 1] - s)) for i, s in enumerate(starts)]
