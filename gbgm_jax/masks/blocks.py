"""Grids of blocks over an image, and the presets that depend on its size."""

import dataclasses
import functools
import itertools
import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from gbgm_jax.errors import require_positive

LARGE_SIDE = 112  # From here on, images get the 224 px presets instead of the 32 px ones.
_MOST_RUNS = 8  # Of equal spans. Past this, one operation for each run is slow to compile.


def round_half_up(value: float | Fraction) -> int:
    """The nearest whole number. Unlike `round`, it takes every half upwards."""
    return math.floor(value + Fraction(1, 2))


def shorter_side(image: jax.Array) -> int:
    """The smaller of the height and width of `[..., H, W, C]`."""
    return min(image.shape[-3:-1])


def is_large(image: jax.Array) -> bool:
    """Whether `[..., H, W, C]` gets the presets for 224 px, and not those for 32 px."""
    return shorter_side(image) >= LARGE_SIDE


def scaled(image: jax.Array, pixels: float, at_side: int) -> int:
    """Scales `pixels`, a length for images of side `at_side`, to this image. It is at least 1."""
    return max(1, round_half_up(pixels * shorter_side(image) / at_side))


def _default_block_size(image: jax.Array) -> int:
    if is_large(image):
        return 4 * scaled(image, 1, at_side=28)
    return max(4, 2 * scaled(image, 1, at_side=16))


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Blocks that cover an image exactly. They are known at compile time.

    Attributes:
        rows: The rising edges between the rows of blocks, in pixels, from 0 to the height.
        cols: The same for the columns, from 0 to the width.
    """

    rows: np.ndarray
    cols: np.ndarray

    @classmethod
    def over(cls, image: jax.Array, block_size: int | None) -> "Grid":
        """Square blocks of `block_size` pixels over `[H, W, C]`. None takes GBGM's default.

        A remainder under half a block joins its neighbour, because slivers would look flat, and so
        would use up a mask's budget.
        """
        size = _default_block_size(image) if block_size is None else block_size
        require_positive("block_size", size)

        def edges(length: int) -> np.ndarray:
            count = max(1, round_half_up(length / size))
            return np.append(np.arange(count) * size, length)

        return cls(edges(image.shape[0]), edges(image.shape[1]))

    @classmethod
    def pixels(cls, height: int, width: int) -> "Grid":
        """The grid in which each pixel is a block."""
        return cls(np.arange(height + 1), np.arange(width + 1))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks down and across."""
        return len(self.rows) - 1, len(self.cols) - 1

    @property
    def areas(self) -> np.ndarray:
        """The number of pixels in each block, as an array of the grid's shape."""
        return np.outer(np.diff(self.rows), np.diff(self.cols))

    def split(self) -> "Grid":
        """The grid with every block cut 2x2. A side of one pixel is not cut."""
        rows = np.union1d(self.rows, (self.rows[:-1] + self.rows[1:]) // 2)
        cols = np.union1d(self.cols, (self.cols[:-1] + self.cols[1:]) // 2)
        return Grid(rows, cols)

    def sum(self, values: jax.Array, dtype: DTypeLike, source: "Grid | None" = None) -> jax.Array:
        """Each block's total in `dtype`, over all channels, as an array of the grid's shape.

        `values` holds `[H, W, ...]` pixels, or else the cells of a finer `source` grid.
        """
        height, width = values.shape[:2]
        row_spans, col_spans = self._spans(source or Grid.pixels(height, width))
        # Whole rows first, with the channels folded in: long contiguous adds vectorise.
        bands = _sum_spans(values.reshape(height, -1), row_spans, 0, dtype)
        return _sum_spans(bands, col_spans * (bands.shape[1] // width), 1, dtype)

    def spread(self, cells: jax.Array, target: "Grid | None" = None) -> jax.Array:
        """Copies `cells`, one value for each block, to the pixels or to a finer `target` grid."""
        row_spans, col_spans = self._spans(target or Grid.pixels(self.rows[-1], self.cols[-1]))
        return _repeat_spans(_repeat_spans(cells, col_spans, 1), row_spans, 0)

    def interpolate(self, cells: jax.Array) -> jax.Array:
        """Turns `cells`, one value for each block, into `[H, W]`, bilinear between the centres."""

        def weights(edges: np.ndarray) -> np.ndarray:
            pixels, centres = np.arange(edges[-1]) + 0.5, (edges[:-1] + edges[1:]) / 2
            return np.array([np.interp(pixels, centres, unit) for unit in np.eye(len(centres))])

        return jnp.einsum("ih,ij,jw->hw", weights(self.rows), cells, weights(self.cols))

    def _spans(self, finer: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """How many of the finer grid's rows each row of blocks covers, and the same for columns."""
        rows, cols = np.searchsorted(finer.rows, self.rows), np.searchsorted(finer.cols, self.cols)
        return np.diff(rows), np.diff(cols)


def _runs(spans: np.ndarray) -> list[tuple[int, int]]:
    """`(span, count)` for each run of equal spans, which one reshape can serve."""
    return [(int(span), len(list(run))) for span, run in itertools.groupby(spans)]


def _sum_spans(values: jax.Array, spans: np.ndarray, axis: int, dtype: DTypeLike) -> jax.Array:
    if len(_runs(spans)) > _MOST_RUNS:
        steps = np.arange(spans.max())[:, None]
        # Spans that are shorter than the longest read zeros from past the end.
        places = np.where(steps < spans, spans.cumsum() - spans + steps, spans.sum())
        return jnp.take(values, places, axis, fill_value=0).sum(axis, dtype=dtype)
    parts, start = [], 0
    for span, count in _runs(spans):
        stop = start + span * count
        # On a CPU a short sum is faster written out, and one of bytes faster again in 16 bits.
        if span <= (16 if axis == values.ndim - 1 else 128):
            narrow = jnp.uint16 if values.dtype == jnp.uint8 else dtype
            terms = (jax.lax.slice_in_dim(values, start + i, stop, span, axis) for i in range(span))
            parts.append(functools.reduce(jnp.add, (t.astype(narrow) for t in terms)).astype(dtype))
        else:
            part = jax.lax.slice_in_dim(values, start, stop, axis=axis)
            part = part.reshape(*values.shape[:axis], count, span, *values.shape[axis + 1 :])
            parts.append(part.sum(axis + 1, dtype=dtype))
        start = stop
    return jnp.concatenate(parts, axis)


def _repeat_spans(values: jax.Array, spans: np.ndarray, axis: int) -> jax.Array:
    if len(_runs(spans)) > _MOST_RUNS:
        return jnp.take(values, np.arange(len(spans)).repeat(spans), axis, mode="clip")
    parts, start = [], 0
    for span, count in _runs(spans):
        part = jax.lax.slice_in_dim(values, start, start + count, axis=axis)
        parts.append(jnp.repeat(part, span, axis))
        start += count
    return jnp.concatenate(parts, axis)
