"""Winograd's 3x3 convolution (Lavin and Gray, arXiv 1509.09308), for wide layers on a CPU.

Each 4x4 tile of the output takes 36 products for a pair of channels, where the direct form takes
144. Everything is a matrix product, so the gradients gain as much.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

_TILE, _PATCH = 4, 6
_POINTS = (0, 1, -1, 2, -0.5)  # These round less than the usual ones, which end with -2.

# Below these, the transforms cost more than the products save.
_LEAST_CHANNELS, _LEAST_TILES = 32, 16
_LEAST_FILLED = 1 / 2


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _on_both_axes(transform: np.ndarray) -> np.ndarray:
    return np.kron(transform, transform).astype(np.float32)


_OF_PATCHES = _on_both_axes(np.linalg.inv(_evaluation(_PATCH)).T)
_OF_KERNEL = _on_both_axes(_evaluation(3))
_TO_TILES = _on_both_axes(_evaluation(_TILE).T)


def suits_winograd(x: jax.Array, kernel: jax.Array) -> bool:
    """Whether `winograd` is faster than the direct form, and precise enough, for these shapes."""
    (count, height, width, inputs), outputs = x.shape, kernel.shape[-1]
    tiles = math.ceil(height / _TILE) * math.ceil(width / _TILE)
    return (
        x.dtype == jnp.float32
        and min(inputs, outputs) >= _LEAST_CHANNELS
        and count * tiles >= _LEAST_TILES
        and height * width >= _LEAST_FILLED * tiles * _TILE**2
    )


@jax.jit
def winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3x3 convolution at stride 1, with one cell of zeros around the grid.

    Args:
        x: Float32 `[N, H, W, inputs]`.
        kernel: `[3, 3, inputs, outputs]`.

    Returns:
        `[N, H, W, outputs]`.
    """
    patches = _overlapping_patches(x)
    count, rows, cols, inputs = patches.shape[2:]
    seen = (_OF_PATCHES @ patches.reshape(_PATCH**2, -1)).reshape(_PATCH**2, -1, inputs)
    taps = (_OF_KERNEL @ kernel.reshape(9, -1)).reshape(_PATCH**2, inputs, -1)
    tiles = _TO_TILES @ (seen @ taps).reshape(_PATCH**2, -1)
    grid = rearrange(tiles, "(y x) (n h w c) -> n (h y) (w x) c", y=_TILE, h=rows, w=cols, n=count)
    return grid[:, : x.shape[1], : x.shape[2]]


def _overlapping_patches(x: jax.Array) -> jax.Array:
    """The 6x6 inputs of each tile, as `[6, 6, N, rows, columns, C]`."""
    pads = [(1, -side % _TILE + _TILE - 1) for side in x.shape[1:3]]
    padded = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    tiles = rearrange(padded, "n (h y) (w x) c -> y x n h w c", y=_TILE, x=_TILE)
    overlap = _PATCH - _TILE
    tall = jnp.concatenate([tiles[:, :, :, :-1], tiles[:overlap, :, :, 1:]], axis=0)
    return jnp.concatenate([tall[..., :-1, :], tall[:, :overlap, ..., 1:, :]], axis=1)
