"""Multi-scale deformable attention (Zhu et al., arXiv 2010.04159)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.heads.detectors.hybrid_encoder import HEADS, WIDTH, linear

_POINTS = 4


def deformable_attention(
    queries: jax.Array,
    memory: jax.Array,
    shapes: Sequence[tuple[int, ...]],
    centred: jax.Array,
    name: str,
) -> jax.Array:
    """Each head of each query reads a few points of every grid, around the query's box.

    Args:
        queries: `[N, K, WIDTH]`.
        memory: The cells of all the grids, as `[N, cells, WIDTH]`.
        shapes: Each grid's height and width.
        centred: Each query's box, as `[N, K, 4]` from 0 to 1: its centre's x and y, and its sides.
        name: The start of the layers' names.

    Returns:
        `[N, K, WIDTH]`.
    """
    shape = (*queries.shape[:2], HEADS, len(shapes), _POINTS)
    count, zero = HEADS * len(shapes) * _POINTS, nn.initializers.zeros
    fan = _fan(len(shapes))
    offsets = linear(queries, 2 * count, f"{name}.sampling_offsets", init=zero, start=fan)
    logits = linear(queries, count, f"{name}.attention_weights", init=zero)
    weights = nn.softmax(logits.reshape(*shape[:3], -1).astype(jnp.float32)).reshape(shape)
    boxes = centred[:, :, None, None, None]
    points = boxes[..., :2] + offsets.reshape(*shape, 2) * boxes[..., 2:] / (2 * _POINTS)
    values = linear(memory, WIDTH, f"{name}.value_proj")
    return linear(_read(values, shapes, points, weights), WIDTH, f"{name}.output_proj")


def _fan(levels: int) -> np.ndarray:
    """At the start each head looks its own way, with its points one step apart."""
    angles = 2 * np.pi * np.arange(HEADS) / HEADS
    ways = np.stack([np.cos(angles), np.sin(angles)], -1)
    ways /= np.abs(ways).max(-1, keepdims=True)
    steps = np.tile(np.arange(1, _POINTS + 1), levels)
    return (ways[:, None] * steps[:, None]).ravel()


def _read(
    values: jax.Array, shapes: Sequence[tuple[int, ...]], points: jax.Array, weights: jax.Array
) -> jax.Array:
    """Weighted sums of bilinear samples, with zeros outside a grid, as one gather."""
    count, tokens, _ = values.shape
    rows, cols = np.array(shapes).T[:, :, None, None]  # For [level, point, corner].
    starts = np.cumsum(rows * cols, 0) - rows * cols

    def along(axis: int, length: np.ndarray, steps: list[int]) -> tuple[jax.Array, jax.Array]:
        place = points[..., axis, None] * length - 0.5
        below, later = jnp.floor(place), np.array(steps)
        share = jnp.where(later, place - below, 1 - (place - below))
        cell = below + later
        return jnp.clip(cell, 0, length - 1).astype(int), share * ((cell >= 0) & (cell < length))

    x, across = along(0, cols, [0, 1, 0, 1])
    y, down = along(1, rows, [0, 0, 1, 1])
    cells = (starts + y * cols + x).reshape(*points.shape[:3], -1)
    shares = (weights[..., None] * across * down).reshape(cells.shape).astype(values.dtype)
    cells = (cells + tokens * np.arange(count)[:, None, None, None]) * HEADS
    table = values.reshape(-1, WIDTH // HEADS)
    samples = table.at[cells + np.arange(HEADS)[:, None]].get(mode="promise_in_bounds")
    return (samples * shares[..., None]).sum(3).reshape(count, -1, WIDTH)
