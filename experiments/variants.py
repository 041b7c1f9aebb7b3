"""Variations on GBGM that the search tried. Each takes one image whose sides its blocks divide."""

import functools

import jax
import jax.numpy as jnp

from gbgm_jax import masks
from gbgm_jax.masks.blocks import Grid
from gbgm_jax.masks.ranking import lowest
from gbgm_jax.masks.scores import score_grids

RATIO = 0.3


def _blocks(
    key: jax.Array, image: jax.Array, *, sign: int, sampled: bool, size: int | None = None
) -> jax.Array:
    """Removes flat blocks, or with `sign=-1` textured ones; if `sampled`, only in proportion."""
    noise_key, tie_key = jax.random.split(key)
    grid = Grid.over(image, size)
    scores = sign * jnp.log1p(score_grids(image, [grid], "radius")[0])
    if sampled:
        scores -= jax.random.gumbel(noise_key, grid.shape)
    return grid.spread(~lowest(tie_key, scores, jnp.ones(grid.shape, bool), RATIO))


sampled = functools.partial(_blocks, sign=1, sampled=True)
structure = functools.partial(_blocks, sign=-1, sampled=False)
structure_sampled = functools.partial(_blocks, sign=-1, sampled=True)


def offset(key: jax.Array, image: jax.Array) -> jax.Array:
    """GBGM on a grid that starts anywhere, and wraps round the edges."""
    shift_key, mask_key = jax.random.split(key)
    shift = jax.random.randint(shift_key, (2,), 0, min(image.shape[:2]))
    keep = masks.gbgm(mask_key, jnp.roll(image, shift, (0, 1)), ratio=RATIO)
    return jnp.roll(keep, -shift, (0, 1))


def gbgm_reuse(key: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array]:
    """MaskAnyNet on the flattest quarter of an 8x8 grid, packed 4x4 in raster order."""
    size = image.shape[0] // 8
    keep = masks.gbgm(key, image, block_size=size, ratio=0.25, stages=1)
    rows, cols = jnp.nonzero(~keep[::size, ::size], size=16)
    blocks = image.reshape(8, size, 8, size, -1)[rows, :, cols]
    packed = blocks.reshape(4, 4, size, size, -1).swapaxes(1, 2).reshape(4 * size, 4 * size, -1)
    return keep, jax.image.resize(packed, image.shape, "nearest")
