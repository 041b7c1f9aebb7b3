"""Granular Ball Guided Masking (arXiv 2512.21011), and its random control."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from gbgm_jax.errors import require, require_choice, require_fraction
from gbgm_jax.masks.batching import per_image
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
) -> jax.Array:
    """Removes the least textured blocks, as in the paper's experiments.

    Args:
        key: Breaks ties between equal scores.
        images: `[..., H, W, C]`, uint8 or float.
        block_size: Side of the first stage's blocks. Default: 4 at 32 px, 32 at 224 px.
        ratio: Fraction of the remaining blocks that each stage removes.
        stages: With 2, surviving blocks are split 2x2 and ranked again. Default: 2 from 112 px.
        score: `centre` (Eq. 3) or `radius` (the mean deviation of the whole block).
        valid: `[..., H, W]`, False on padding. Padding is neither scored nor removed, and a
            block that is mostly padding is not ranked.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    grids = _stage_grids(images, block_size, stages)
    return _remove_lowest(key, grids, score_grids(images, grids, score, valid), ratio, valid)


@per_image
def random_blocks(
    key: jax.Array,
    images: jax.Array,
    *,
    block_size: int | None = None,
    ratio: float = 0.1,
    stages: int | None = None,
    valid: jax.Array | None = None,
) -> jax.Array:
    """The control for `gbgm`: the same grid and counts, with the blocks chosen at random."""
    grids = _stage_grids(images, block_size, stages)
    return _remove_lowest(key, grids, [jnp.zeros(grid.shape) for grid in grids], ratio, valid)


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
) -> jax.Array:
    """The paper's Algorithm 1: a cell survives more often the more of its neighbours were kept.

    Args:
        key: Draws the noise and breaks ties.
        images: `[..., H, W, C]`, uint8 or float.
        block_size: Side of the coarse blocks, with the default of `gbgm`.
        coarse_keep: Fraction of coarse blocks kept, highest scores first.
        fine_keep: Fraction of the rejected blocks' quarters that is recovered.
        score: `centre` or `radius`.
        literal: Follow the printed algorithm, which contradicts the paper's prose: count only
            the recovered cells, pad with zeros, and keep a cell that is *below* the noise.
        upsample: `nearest`, or `bilinear` followed by a threshold at one half.
        valid: `[..., H, W]`, False on padding. It is treated as in `gbgm`.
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
    return _spare_padding(keep, valid)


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
