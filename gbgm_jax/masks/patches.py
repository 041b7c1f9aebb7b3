"""Masks for a masked autoencoder, which leave the same number of patches in every image.

`GUIDES` gives the power of a block's score to which its chance of being shown is proportional.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require, require_choice
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.blocks import Grid, round_half_up
from gbgm_jax.masks.scores import score_grids

GUIDES = {"random": 0, "gbgm": 1, "gbgm_hidden": -1}


def visible_count(shape: tuple[int, ...], patch_size: int, ratio: float) -> int:
    """How many patches stay visible when `ratio` of them are hidden. `shape` starts with H and W.

    It refuses a `patch_size` that does not tile the image, and a ratio that hides none or all.
    """
    height, width = shape[:2]
    tiles = patch_size > 0 and height % patch_size == width % patch_size == 0
    require(tiles, f"patches of {patch_size} px do not tile an image of {height}x{width}")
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
    """Hides an exact share of the patches. It draws blocks of 2x2 patches, then patches in those.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8 or float.
        guide: `gbgm` (the default) favours showing textured blocks, and `gbgm_hidden` hiding them.
            `random` draws patches uniformly, with no blocks.
        patch_size: The side of a patch in pixels, which must divide H and W. Default: 16.
        ratio: The share of the patches to hide. It must hide one and leave one. Default: 0.75.
        score: `centre` (the default) or `radius`; see `block_scores`.

    Returns:
        Boolean `[..., H, W]`; True means keep.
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
    """Fits any mask to an MAE, by showing the patches in which it keeps the most pixels.

    Args:
        key: The random key. It breaks ties between patches.
        images: The masks, as `[..., H, W, 1]`; True means keep.
        patch_size: The side of a patch in pixels, which must divide H and W. Default: 16.
        ratio: The share of the patches to hide. It must hide one and leave one. Default: 0.75.

    Returns:
        The fitted mask as boolean `[..., H, W]`, and the visible patches as `[..., K]` rising
        numbers, which count the patches row by row.
    """
    count, grid = visible_count(images.shape, patch_size, ratio), Grid.over(images, patch_size)
    tie_break = jax.random.uniform(key, grid.shape) / 2
    shown = _highest(grid.sum(images, jnp.float32) + tie_break, count)
    return grid.spread(shown), jnp.flatnonzero(shown, size=count)


def _highest(priority: jax.Array, count: int) -> jax.Array:
    chosen = jax.lax.top_k(priority.ravel(), count)[1]
    return jnp.zeros(priority.size, bool).at[chosen].set(True).reshape(priority.shape)
