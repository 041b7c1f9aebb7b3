"""How much texture a block holds (GBGM, Eq. 3), and the granular-ball partition."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from gbgm_jax.errors import require, require_choice, require_positive
from gbgm_jax.masks.blocks import Grid
from gbgm_jax.masks.checks import require_channels_last, require_known_white
from gbgm_jax.masks.fill import apply

SCORES = ("centre", "radius")
_ROUNDING = 16 * float(np.finfo(np.float32).eps)


def score_grids(
    image: jax.Array, grids: Sequence[Grid], score: str, valid: jax.Array | None = None
) -> list[jax.Array]:
    """Scores the blocks of one image on each of several grids.

    Args:
        image: `[H, W, C]`, uint8 or float.
        grids: From coarse to fine. Each must have all the edges of the one before it.
        score: `centre` or `radius`; see `block_scores`.
        valid: `[H, W]`, False on the pixels to leave out. By default all of them count.

    Returns:
        For each grid, a float32 array of its shape.
    """
    require_choice("score", score, SCORES)

    def whole_below(grid: Grid, limit: int) -> bool:
        """Whether every block's total is sure to be a whole number under `limit`."""
        return image.dtype == jnp.uint8 and int(grid.areas.max()) * image.shape[-1] * 255 < limit

    def accumulator(grid: Grid) -> DTypeLike:
        return jnp.int32 if whole_below(grid, 2**31) else jnp.float32

    if valid is not None:
        image = apply(image, valid)
    finest = grids[-1].sum(image, accumulator(grids[-1]))

    def on(grid: Grid) -> jax.Array:
        areas = jnp.maximum(valid_areas(grid, valid), 1)
        totals = grid.sum(finest, accumulator(grid), source=grids[-1]).astype(jnp.float32)
        pixels, counted, sampled = image, valid, grid
        if score == "centre":
            rows, cols = _centres(grid.rows), _centres(grid.cols)
            pixels, counted = jax.tree.map(lambda array: array[rows][:, cols], (image, valid))
            sampled = Grid(*(2 * np.arange(n + 1) for n in grid.shape))
        intensity = pixels.sum(-1, dtype=accumulator(grid)).astype(jnp.float32)
        # area * |pixel - mean| is a whole number for uint8, so equal scores are exactly equal.
        gaps = jnp.abs(sampled.spread(areas) * intensity - sampled.spread(totals))
        deviation = sampled.sum(gaps if counted is None else gaps * counted, jnp.float32)
        deviation /= jnp.maximum(valid_areas(sampled, counted), 1)
        if not whole_below(grid, 2**24):  # Flat blocks must tie, however their sums round.
            deviation = jnp.where(deviation <= _ROUNDING * jnp.abs(totals), 0, deviation)
        return deviation / (areas * image.shape[-1])

    return [on(grid) for grid in grids]


def valid_areas(grid: Grid, valid: jax.Array | None) -> jax.Array:
    """How many pixels of each block are True in `[H, W]` `valid`, as float32. None counts all."""
    areas = grid.areas if valid is None else grid.sum(valid, jnp.int32)
    return jnp.asarray(areas, jnp.float32)


def _centres(edges: np.ndarray) -> np.ndarray:
    """The two middle indices of each span; a span of one gives its index twice."""
    starts, stops = edges[:-1], edges[1:]
    second = (starts + stops) // 2
    return np.stack([np.maximum(second - 1, starts), second], axis=1).ravel()


def block_scores(
    images: jax.Array, *, block_size: int | None = None, score: str = "centre"
) -> jax.Array:
    """Measures the texture of each block, as GBGM does. A pixel's intensity is its channels' mean.

    Args:
        images: `[..., H, W, C]`, uint8 or float.
        block_size: The side of a block in pixels, above 0, with the default of `gbgm`.
        score: Whose mean absolute difference from the block's mean intensity is taken: that of the
            central 2x2 pixels for `centre` (the default, Eq. 3), or of all pixels for `radius`.

    Returns:
        The score of each pixel's block, as float32 `[..., H, W]` in the images' units. A flat block
        scores 0.

    Example:
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import masks
        >>> flat = jnp.full((8, 8, 3), 90, jnp.uint8)
        >>> float(masks.block_scores(flat, block_size=4).max())
        0.0
    """
    require_channels_last(images.shape)

    def one(image: jax.Array) -> jax.Array:
        grid = Grid.over(image, block_size)
        return grid.spread(score_grids(image, [grid], score)[0])

    return jnp.vectorize(one, signature="(h,w,c)->(h,w)")(images)


def granular_balls(
    images: jax.Array, *, threshold: float | None = None, min_size: int = 2
) -> jax.Array:
    """Splits an image 2x2, again and again, until each block's radius is under a threshold.

    Args:
        images: `[..., H, W, C]`, uint8 or float.
        threshold: The `radius` score from which a block is split, in the images' units; 0 or more.
            Default: 4% of white, which is 255 for uint8 and otherwise 1.
        min_size: No block is split into sides of fewer pixels than this; above 0. Default: 2.

    Returns:
        Int32 `[..., H, W]`, in which the pixels of one ball share a number.
    """
    require_channels_last(images.shape)
    if threshold is None:
        require_known_white(images, "scale them, or give a threshold")
        threshold = 0.04 * (255 if images.dtype == jnp.uint8 else 1)
    require(threshold >= 0, f"threshold must not be negative, not {threshold}")
    require_positive("min_size", min_size)
    height, width = images.shape[-3:-1]
    grids = [Grid(np.array([0, height]), np.array([0, width]))]
    while min(height, width) >> len(grids) >= min_size:
        grids.append(grids[-1].split())

    def one(image: jax.Array) -> jax.Array:
        radii = score_grids(image, grids, "radius")
        balls, splitting, first = jnp.zeros((1, 1), jnp.int32), jnp.ones((1, 1), bool), 1
        for coarse, fine, radius in zip(grids, grids[1:], radii, strict=False):
            splitting = coarse.spread(splitting & (radius >= threshold), fine)
            numbers = first + jnp.arange(splitting.size, dtype=jnp.int32).reshape(fine.shape)
            balls = jnp.where(splitting, numbers, coarse.spread(balls, fine))
            first += splitting.size
        return grids[-1].spread(balls)

    return jnp.vectorize(one, signature="(h,w,c)->(h,w)")(images)
