"""Granular Ball Guided Masking (arXiv 2512.21011), and its random control."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from gbgm_jax.errors import require, require_choice, require_fraction
from gbgm_jax.masks.batching import per_image, sometimes
from gbgm_jax.masks.blocks import Grid, is_large
from gbgm_jax.masks.ranking import lowest
from gbgm_jax.masks.scores import score_grids, valid_areas


@per_image
def gbgm(
    key: jax.Array,
    images: jax.Array,
    *,
    block_size: int | None = None,
    ratio: float = 0.1,
    stages: int | None = None,
    score: str = "centre",
    valid: jax.Array | None = None,
    prob: float = 1.0,
) -> jax.Array:
    """Hides the least textured blocks, as in the paper's experiments.

    Args:
        key: The random key. It only breaks ties between equal scores.
        images: `[..., H, W, C]`, uint8 or float.
        block_size: The side of the first stage's blocks in pixels, above 0. The default grows with
            the shorter side: 4 at 32 px, and 32 at 224 px.
        ratio: The share of the remaining blocks that each stage hides, from 0 to 1. Default: 0.1.
        stages: 1 or 2. With 2, the surviving blocks are split 2x2 and ranked again. Default: 2 if
            the shorter side is 112 px or more, and otherwise 1.
        score: `centre` (the default, Eq. 3) or `radius`; see `block_scores`.
        valid: `[..., H, W]`, False on padding. Padding is neither scored nor hidden, and a block
            that is mostly padding is not ranked. By default there is no padding.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import masks
        >>> image = jnp.zeros((8, 8, 3), jnp.uint8).at[:, 5].set(255)  # Only the left is flat.
        >>> keep = masks.gbgm(jax.random.key(0), image, block_size=4, ratio=0.5)
        >>> keep[0].tolist()
        [False, False, False, False, True, True, True, True]
    """
    grids = _stage_grids(images, block_size, stages)
    keep = _remove_lowest(key, grids, score_grids(images, grids, score, valid), ratio, valid)
    return sometimes(key, prob, keep)


@per_image
def random_blocks(
    key: jax.Array,
    images: jax.Array,
    *,
    block_size: int | None = None,
    ratio: float = 0.1,
    stages: int | None = None,
    valid: jax.Array | None = None,
    prob: float = 1.0,
) -> jax.Array:
    """The control for `gbgm`: the same grid and counts, with the blocks chosen at random.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        block_size: The side of the first stage's blocks in pixels, with the default of `gbgm`.
        ratio: The share of the remaining blocks that each stage hides, from 0 to 1. Default: 0.1.
        stages: 1 or 2, with the default of `gbgm`.
        valid: `[..., H, W]`, False on padding, which is treated as in `gbgm`.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    grids = _stage_grids(images, block_size, stages)
    keep = _remove_lowest(key, grids, [jnp.zeros(grid.shape) for grid in grids], ratio, valid)
    return sometimes(key, prob, keep)


@per_image
def gbgm_stochastic(
    key: jax.Array,
    images: jax.Array,
    *,
    block_size: int | None = None,
    coarse_keep: float = 0.75,
    fine_keep: float = 0.5,
    score: str = "centre",
    literal: bool = False,
    upsample: str = "nearest",
    valid: jax.Array | None = None,
    prob: float = 1.0,
) -> jax.Array:
    """The paper's Algorithm 1: a cell survives more often the more of its neighbours were kept.

    Args:
        key: The random key. It draws the noise and breaks ties.
        images: `[..., H, W, C]`, uint8 or float.
        block_size: The side of the coarse blocks in pixels, with the default of `gbgm`.
        coarse_keep: The share of the coarse blocks that is kept, highest scores first, from 0 to 1.
            Default: 0.75.
        fine_keep: The share of the rejected blocks' quarters that is recovered, from 0 to 1.
            Default: 0.5.
        score: `centre` (the default) or `radius`; see `block_scores`.
        literal: Follow the printed algorithm, which contradicts the paper's prose: count only the
            recovered cells, pad with zeros, and keep a cell that is *below* the noise. It is off by
            default.
        upsample: How cells become pixels: `nearest` (the default), or `bilinear` followed by a
            threshold at one half.
        valid: `[..., H, W]`, False on padding, which is treated as in `gbgm`.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    require_fraction("coarse_keep", coarse_keep)
    require_fraction("fine_keep", fine_keep)
    require_choice("upsample", upsample, ("nearest", "bilinear"))
    coarse_key, fine_key, noise_key = jax.random.split(key, 3)
    coarse, fine = _stage_grids(images, block_size, stages=2)
    coarse_scores, fine_scores = score_grids(images, [coarse, fine], score, valid)

    content = _content(coarse, valid)
    kept = lowest(coarse_key, -coarse_scores, content, coarse_keep)
    rejected = coarse.spread(content & ~kept, fine)
    recovered = lowest(fine_key, -fine_scores, rejected, fine_keep)

    marked = (recovered if literal else recovered | ~rejected).astype(jnp.float32)
    padded = jnp.pad(marked, 1, mode="constant" if literal else "edge")
    counts = jax.lax.reduce_window(padded, 0.0, jax.lax.add, (3, 3), (1, 1), "VALID")
    span = counts.max() - counts.min()
    importance = (counts - counts.min()) / jnp.maximum(span, 1)
    noise = jax.random.uniform(noise_key, fine.shape, minval=1e-6, maxval=1 - 1e-6)
    cells = importance < noise if literal else (importance > noise) | (span == 0)
    cells |= ~coarse.spread(content, fine)
    keep = fine.spread(cells) if upsample == "nearest" else fine.interpolate(cells) >= 0.5
    return sometimes(key, prob, _spare_padding(keep, valid))


def _stage_grids(image: jax.Array, block_size: int | None, stages: int | None) -> list[Grid]:
    if stages is None:
        stages = 2 if is_large(image) else 1
    require(stages in (1, 2), f"stages must be 1 or 2, not {stages}")
    coarse = Grid.over(image, block_size)
    return [coarse, coarse.split()][:stages]


def _content(grid: Grid, valid: jax.Array | None) -> jax.Array:
    """Which blocks are at least half image."""
    return 2 * valid_areas(grid, valid) >= grid.areas


def _spare_padding(keep: jax.Array, valid: jax.Array | None) -> jax.Array:
    return keep if valid is None else keep | jnp.logical_not(valid)


def _remove_lowest(
    key: jax.Array,
    grids: Sequence[Grid],
    scores: Sequence[jax.Array],
    ratio: float,
    valid: jax.Array | None,
) -> jax.Array:
    require_fraction("ratio", ratio)
    keep, previous = jnp.ones(grids[0].shape, bool), grids[0]
    for stage, (grid, stage_scores) in enumerate(zip(grids, scores, strict=True)):
        keep = previous.spread(keep, grid)
        eligible = keep & _content(grid, valid)
        keep &= ~lowest(jax.random.fold_in(key, stage), stage_scores, eligible, ratio)
        previous = grid
    return _spare_padding(previous.spread(keep), valid)
