"""MaskAnyNet's masks (arXiv 2511.12480), and the reuse image made of the pixels that they hide.

A strategy hides the same number of rows and columns in every image, whatever it draws. So the
stitched image has a static shape, and is one gather.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.errors import require, require_choice, require_positive, require_range
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.blocks import is_large, scaled

STRATEGIES = ("patch_grid", "patch", "grid", "random")


@per_image
def stitch(
    key: jax.Array,
    images: jax.Array,
    *,
    strategy: str = "patch_grid",
    ratio: float = 0.25,
    cell_size: tuple[int, int] | None = None,
    block_size: int | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Draws one of MaskAnyNet's masks, and packs the pixels that it hides into a smaller image.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8 or float.
        strategy: `patch` hides one rectangle, `grid` a regular lattice of cells, and `random` a
            fixed count of blocks. `patch_grid`, the default, draws `patch` or `grid` by chance.
        ratio: The share of the area to hide, above 0 and at most 1. It is snapped to a count that
            packs into a rectangle. Default: 0.25.
        cell_size: `(low, high)`, above 0 and both included: the side of `grid`'s cells in pixels.
            Default: 1 to 4 at 32 px, and 4 to 16 at 224 px, scaled with the shorter side.
        block_size: The side of `random`'s blocks in pixels, above 0. Default: 4 at 32 px, and 16 at
            224 px, scaled likewise.

    Returns:
        `keep`, as boolean `[..., H, W]`, and the hidden pixels as `[..., h, w, C]`, edge to edge in
        their original order.
    """
    require_choice("strategy", strategy, STRATEGIES)
    require(0 < ratio <= 1, f"ratio must be above 0 and at most 1, not {ratio}")
    low, high, side = (4, 16, 224) if is_large(images) else (1, 4, 32)
    preset = (scaled(images, low, side), scaled(images, high, side))
    if strategy == "random":
        return _random_blocks(key, images, ratio, preset[1] if block_size is None else block_size)

    cell_size = preset if cell_size is None else cell_size
    require_range("cell_size", cell_size)
    choice_key, cell_key, row_key, col_key = jax.random.split(key, 4)
    height, width = images.shape[:2]
    cell = jax.random.randint(cell_key, (), cell_size[0], cell_size[1] + 1)
    # A patch is a lattice with a single cell.
    is_patch = jax.random.bernoulli(choice_key) if strategy == "patch_grid" else strategy == "patch"
    cell = jnp.where(is_patch, max(height, width), cell)
    row_count, col_count = _packing(height, width, ratio * (height * width))
    rows = _lattice(row_key, height, row_count, cell)
    cols = _lattice(col_key, width, col_count, cell)
    keep = _unmarked(height, rows)[:, None] | _unmarked(width, cols)
    return keep, images[rows][:, cols]


@per_image
def reuse(
    key: jax.Array,
    images: jax.Array,
    *,
    strategy: str = "patch_grid",
    ratio: float = 0.25,
    cell_size: tuple[int, int] | None = None,
    block_size: int | None = None,
    upsample: str = "nearest",
) -> tuple[jax.Array, jax.Array]:
    """Draws one of MaskAnyNet's masks and its reuse image, which is that of `stitch`, enlarged.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8 or float.
        strategy: `patch_grid` (the default), `patch`, `grid` or `random`, as in `stitch`.
        ratio: The share of the area to hide, above 0 and at most 1. Default: 0.25.
        cell_size: `(low, high)` for the side of `grid`'s cells, with the default of `stitch`.
        block_size: The side of `random`'s blocks, with the default of `stitch`.
        upsample: `nearest` (the default), which adds no value that was not hidden, or `bilinear`.

    Returns:
        `keep`, as boolean `[..., H, W]`, and the reuse images, in the shape and dtype of `images`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import masks
        >>> images = jnp.ones((2, 32, 32, 3))
        >>> keep, reused = masks.reuse(jax.random.key(0), images, strategy="patch")
        >>> float(keep.mean()), reused.shape
        (0.75, (2, 32, 32, 3))
    """
    require_choice("upsample", upsample, ("nearest", "bilinear"))
    keep, packed = stitch(
        key, images, strategy=strategy, ratio=ratio, cell_size=cell_size, block_size=block_size
    )
    if upsample == "nearest":
        for axis in (1, 0):  # Repeating is ten times faster than resizing, where it gives the same.
            factor, spare = divmod(images.shape[axis], packed.shape[axis])
            packed = packed if spare else packed.repeat(factor, axis)
        return keep, jax.image.resize(packed, images.shape, "nearest")
    smooth = jax.image.resize(packed.astype(jnp.float32), images.shape, "bilinear")
    whole = jnp.issubdtype(images.dtype, jnp.integer)
    return keep, (jnp.round(smooth) if whole else smooth).astype(images.dtype)


def _packing(rows: int, cols: int, area: float) -> tuple[int, int]:
    """The height and width of a rectangle that fits in `rows` x `cols` and has about that shape.

    Its area is the nearest to `area` that such a rectangle can have.
    """
    ideal = math.sqrt(area * rows / cols)
    heights = np.clip([math.floor(ideal), math.ceil(ideal)], 1, rows).tolist()
    shapes = [(height, int(np.clip(round(area / height), 1, cols))) for height in heights]
    return min(shapes, key=lambda shape: (abs(math.prod(shape) - area), abs(shape[0] - ideal)))


def _lattice(key: jax.Array, length: int, count: int, cell: jax.Array) -> jax.Array:
    """`count` rising indices, in evenly spaced runs of `cell`, at a random offset that fits."""
    run, within = jnp.divmod(jnp.arange(count), cell)
    indices = run * cell * length // count + within
    return indices + jax.random.randint(key, (), 0, length - indices[-1])


def _unmarked(length: int, indices: jax.Array) -> jax.Array:
    return jnp.ones(length, bool).at[indices].set(False)


def _random_blocks(
    key: jax.Array, image: jax.Array, ratio: float, size: int
) -> tuple[jax.Array, jax.Array]:
    require_positive("block_size", size)
    height, width, channels = image.shape
    size = min(size, height, width)
    (rows, spare_rows), (cols, spare_cols) = divmod(height, size), divmod(width, size)
    down, across = _packing(rows, cols, ratio * (height * width / size**2))
    order_key, shift_key = jax.random.split(key)
    priority = jax.random.uniform(order_key, (rows * cols,))
    chosen = jnp.sort(jax.lax.top_k(priority, down * across)[1])
    # Only whole blocks pack, so the grid shifts within any remainder to reach every border.
    top, left = jax.random.randint(shift_key, (2,), 0, jnp.array([spare_rows, spare_cols]) + 1)

    covered = jax.lax.dynamic_slice(image, (top, left, 0), (rows * size, cols * size, channels))
    blocks = covered.reshape(rows, size, cols, size, channels)[chosen // cols, :, chosen % cols]
    packed = blocks.reshape(down, across, size, size, channels).swapaxes(1, 2)
    cells = _unmarked(rows * cols, chosen).reshape(rows, cols).repeat(size, 0).repeat(size, 1)
    keep = jax.lax.dynamic_update_slice(jnp.ones((height, width), bool), cells, (top, left))
    return keep, packed.reshape(down * size, across * size, channels)
