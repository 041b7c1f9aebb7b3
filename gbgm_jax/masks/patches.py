"""Masks for a masked autoencoder, which leave the same number of patches in every image."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require, require_choice
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.blocks import Grid, round_half_up
from gbgm_jax.masks.scores import score_grids

# The power of a block's score to which its chance of being shown is proportional.
GUIDES = {"random": 0, "gbgm": 1, "gbgm_hidden": -1}


def visible_count(shape: tuple[int, ...], patch_size: int, ratio: float) -> int:
    height, width = shape[:2]
    require(
        patch_size > 0 and height % patch_size == width % patch_size == 0,
        f"patches of {patch_size} px do not tile an image of {height}x{width}",
    )
    total = height * width // patch_size**2
    count = total - round_half_up(ratio * total)
    require(0 < count < total, f"a ratio of {ratio} hides none or all of the {total} patches")
    return count


@per_image
def mae_mask(
    key: jax.Array,
    images: jax.Array,
    *,
    guide: str = "gbgm",
    patch_size: int = 16,
    ratio: float = 0.75,
    score: str = "centre",
) -> jax.Array:
    """Hides `ratio` of the patches. It draws blocks of 2x2 patches, and then patches in those.

    Args:
        key: The random key.
        images: `[..., H, W, C]`, uint8 or float, with sides that `patch_size` divides.
        guide: `gbgm` favours showing textured blocks, and `gbgm_hidden` hiding them. `random`
            draws patches uniformly, with no blocks.
        patch_size: The side of a patch.
        ratio: The part of the patches to hide.
        score: `centre` or `radius`, as in `gbgm`.
    """
    require_choice("guide", guide, GUIDES)
    count = visible_count(images.shape, patch_size, ratio)
    fine = Grid.over(images, patch_size)
    coarse = Grid(*(np.union1d(edges[::2], edges[-1]) for edges in (fine.rows, fine.cols)))
    coarse_key, fine_key = jax.random.split(key)
    priority = jax.random.gumbel(fine_key, fine.shape)
    if GUIDES[guide]:
        # The floor gives flat blocks a chance, whatever the images' units.
        coarse_odds, fine_odds = (
            GUIDES[guide] * jnp.log(scores / (scores.mean() + 1e-30) + 0.1)
            for scores in score_grids(images, [coarse, fine], score)
        )
        # Both stages keep the same share.
        blocks = math.ceil(math.sqrt(1 - ratio) * coarse_odds.size)
        chosen = _highest(coarse_odds + jax.random.gumbel(coarse_key, coarse.shape), blocks)
        priority += fine_odds + 1000 * coarse.spread(chosen, fine)
    return fine.spread(_highest(priority, count))


@per_image
def visible_patches(
    key: jax.Array, images: jax.Array, *, patch_size: int = 16, ratio: float = 0.75
) -> tuple[jax.Array, jax.Array]:
    """Fits any masks, given as `[..., H, W, 1]` images, to an MAE: the most kept patches show.

    Returns the fitted mask as `[..., H, W]`, and the visible patches' numbers in raster order.
    """
    count, grid = visible_count(images.shape, patch_size, ratio), Grid.over(images, patch_size)
    shown = _highest(grid.sum(images, jnp.float32) + jax.random.uniform(key, grid.shape) / 2, count)
    return grid.spread(shown), jnp.flatnonzero(shown, size=count)


def _highest(priority: jax.Array, count: int) -> jax.Array:
    chosen = jax.lax.top_k(priority.ravel(), count)[1]
    return jnp.zeros(priority.size, bool).at[chosen].set(True).reshape(priority.shape)
