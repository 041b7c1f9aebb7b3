"""Masks as pure functions: `fn(key, images, *, options) -> keep`.

Images are `[..., H, W, C]`, uint8 or float. `keep` is boolean `[..., H, W]`, and each image gets
its own draw. Options are compile-time constants.
"""

from collections.abc import Callable

import jax

from gbgm_jax.masks.baselines import cutout, fencemask, gridmask, hide_and_seek, random_erasing
from gbgm_jax.masks.fill import apply
from gbgm_jax.masks.granular import gbgm, gbgm_stochastic, random_blocks
from gbgm_jax.masks.patches import mae_mask, visible_patches
from gbgm_jax.masks.scores import block_scores, granular_balls
from gbgm_jax.masks.stitching import reuse, stitch

MASKS: dict[str, Callable[..., jax.Array]] = {
    "gbgm": gbgm,
    "gbgm_stochastic": gbgm_stochastic,
    "random_blocks": random_blocks,
    "cutout": cutout,
    "random_erasing": random_erasing,
    "gridmask": gridmask,
    "hide_and_seek": hide_and_seek,
    "fencemask": fencemask,
}

__all__ = [
    "MASKS",
    "apply",
    "block_scores",
    "cutout",
    "fencemask",
    "gbgm",
    "gbgm_stochastic",
    "granular_balls",
    "gridmask",
    "hide_and_seek",
    "mae_mask",
    "random_blocks",
    "random_erasing",
    "reuse",
    "stitch",
    "visible_patches",
]
