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
    return math.floor(value + Fraction(1, 2))


def shorter_side(image: jax.Array) -> int:
    return min(image.shape[-3:-1])


def is_large(image: jax.Array) -> bool:
    return shorter_side(image) >= LARGE_SIDE


def scaled(image: jax.Array, pixels: float, at_side: int) -> int:
    """A length that is `pixels` on an image of `at_side`, in proportion on this one."""
    return max(1, round_half_up(pixels * shorter_side(image) / at_side))


def default_block_size(image: jax.Array) -> int:
    if is_large(image):
        return 4 * scaled(image, 1, at_side=28)
    return max(4, 2 * scaled(image, 1, at_side=16))


@dataclasses.dataclass(frozen=True, eq=False)
class Grid:
    """Blocks that cover an image exactly, given by their edges. Known at compile time."""

    rows: np.ndarray
    cols: np.ndarray

    @classmethod
    def over(cls, image: jax.Array, block_size: int | None) -> "Grid":
        """Square blocks. A remainder under half a block joins its neighbour.

        Slivers would look flat, and so would use up a mask's budget.
        """
        size = default_block_size(image) if block_size is None else block_size
        require_positive("block_size", size)
        rows, cols = (
            np.append(np.arange(max(1, round_half_up(length / size))) * size, length)
            for length in image.shape[:2]
        )
        return cls(rows, cols)

    @classmethod
    def pixels(cls, height: int, width: int) -> "Grid":
        return cls(np.arange(height + 1), np.arange(width + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows) - 1, len(self.cols) - 1

    @property
    def areas(self) -> np.ndarray:
        return np.outer(np.diff(self.rows), np.diff(self.cols))

    def split(self) -> "Grid":
        """Every block cut 2x2, as far as it has pixels to cut."""
        return Grid(*(np.union1d(e, (e[:-1] + e[1:]) // 2) for e in (self.rows, self.cols)))

    def sum(self, values: jax.Array, dtype: DTypeLike, source: "Grid | None" = None) -> jax.Array:
        """Totals per block of `[H, W, ...]` pixels, or of the cells of a finer `source` grid."""
        height, width = values.shape[:2]
        row_spans, col_spans = self._spans(source or Grid.pixels(height, width))
        # Whole rows first, with the channels folded in: long contiguous adds vectorise.
        bands = _sum_spans(values.reshape(height, -1), row_spans, 0, dtype)
        return _sum_spans(bands, col_spans * (bands.shape[1] // width), 1, dtype)

    def spread(self, cells: jax.Array, target: "Grid | None" = None) -> jax.Array:
        """Copies each block's value to its pixels, or to the cells of a finer `target` grid."""
        row_spans, col_spans = self._spans(target or Grid.pixels(self.rows[-1], self.cols[-1]))
        return _repeat_spans(_repeat_spans(cells, col_spans, 1), row_spans, 0)

    def interpolate(self, cells: jax.Array) -> jax.Array:
        """A value for each pixel, bilinear between the centres of the blocks."""

        def weights(edges: np.ndarray) -> np.ndarray:
            pixels, centres = np.arange(edges[-1]) + 0.5, (edges[:-1] + edges[1:]) / 2
            return np.array([np.interp(pixels, centres, unit) for unit in np.eye(len(centres))])

        return jnp.einsum("ih,ij,jw->hw", weights(self.rows), cells, weights(self.cols))

    def _spans(self, finer: "Grid") -> tuple[np.ndarray, np.ndarray]:
        return (
            np.diff(np.searchsorted(finer.rows, self.rows)),
            np.diff(np.searchsorted(finer.cols, self.cols)),
        )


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
