"""The published masks that GBGM is compared with. They look only at an image's size."""

import math

import jax
import jax.numpy as jnp

from gbgm_jax.errors import require, require_fraction, require_positive, require_range
from gbgm_jax.masks.batching import per_image, sometimes
from gbgm_jax.masks.blocks import is_large, scaled, shorter_side

_ERASING_ATTEMPTS = 16


@per_image
def cutout(
    key: jax.Array, images: jax.Array, *, size: int | None = None, prob: float = 1.0
) -> jax.Array:
    """Hides one square, whose centre is uniform over the image. The edges may cut it.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        size: The square's side in pixels, above 0. Default: half the shorter side.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    size = scaled(images, 16, at_side=32) if size is None else size
    require_positive("size", size)
    centre = jax.random.randint(key, (2,), 0, jnp.array(images.shape[:2]))
    keep = outside(images, centre - size // 2, jnp.array([size, size]))
    return sometimes(key, prob, keep)


@per_image
def random_erasing(
    key: jax.Array,
    images: jax.Array,
    *,
    area: tuple[float, float] | None = None,
    aspect: tuple[float, float] = (0.3, 3.3),
    prob: float = 1.0,
) -> jax.Array:
    """Hides one rectangle that lies inside the image.

    If no draw fits, as with a large area on a narrow image, the first one is cut to fit.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        area: `(low, high)`, above 0 and at most 1: the share of the image to hide, drawn uniformly.
            Default: 0.02 to 0.4, or to 0.33 if the shorter side is 112 px or more.
        aspect: `(low, high)`, above 0: the height over the width, drawn log-uniformly.
            Default: 0.3 to 3.3.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    if area is None:
        area = (0.02, 0.33 if is_large(images) else 0.4)
    require_range("area", area, most=1)
    require_range("aspect", aspect)
    height, width = images.shape[:2]
    bounds = jnp.array([height, width])
    draws = jax.random.uniform(key, (_ERASING_ATTEMPTS + 1, 2))
    pixels = height * width * (area[0] + (area[1] - area[0]) * draws[1:, :1])
    stretch = aspect[0] * (aspect[1] / aspect[0]) ** draws[1:, 1:]
    sizes = jnp.round(jnp.sqrt(pixels * jnp.hstack([stretch, 1 / stretch]))).astype(jnp.int32)
    first_that_fits = jnp.argmax((sizes <= bounds).all(1))
    size = jnp.clip(sizes[first_that_fits], 1, bounds)
    corner = (draws[0] * (bounds - size + 1)).astype(jnp.int32)
    return sometimes(key, prob, outside(images, corner, size))


@per_image
def gridmask(
    key: jax.Array,
    images: jax.Array,
    *,
    period: tuple[int, int] | None = None,
    keep_ratio: float | None = None,
    max_angle: float | None = None,
    prob: float = 1.0,
) -> jax.Array:
    """Hides a randomly shifted lattice of squares, which covers `(1 - keep_ratio) ** 2` of a plane.

    The defaults for 224 px apply if the shorter side is 112 px or more.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        period: `(low, high)`, above 0 and both included: the pixels from one square to the next.
            Default: 24 to 32 at 32 px, and 96 to 223 at 224 px, scaled with the shorter side.
        keep_ratio: The share of each period that is kept, from 0 to 1. Default: 0.4 at 32 px, and
            0.6 at 224 px.
        max_angle: The lattice turns by up to this many degrees either way; 0 or more. Default: 0
            at 32 px, and 360 at 224 px.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    large = is_large(images)
    if period is None:
        low, high, side = (96, 223, 224) if large else (24, 32, 32)
        period = (scaled(images, low, side), scaled(images, high, side))
    keep_ratio = (0.6 if large else 0.4) if keep_ratio is None else keep_ratio
    max_angle = (360.0 if large else 0.0) if max_angle is None else max_angle
    require_range("period", period)
    require_fraction("keep_ratio", keep_ratio)
    period_key, lattice_key = jax.random.split(key)
    length = jax.random.randint(period_key, (), period[0], period[1] + 1)
    down, across = _lattice_phases(lattice_key, images, jnp.array([length, length]), max_angle)
    return sometimes(key, prob, (down < keep_ratio) | (across < keep_ratio))


@per_image
def fencemask(
    key: jax.Array,
    images: jax.Array,
    *,
    width: tuple[float, float] = (0.02, 0.05),
    gap: tuple[float, float] = (0.15, 0.3),
    max_angle: float = 30.0,
    prob: float = 1.0,
) -> jax.Array:
    """Hides two crossing sets of thin stripes. Each set draws its own width and gap.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        width: `(low, high)`, above 0 and at most 1: a stripe's width, as a share of the shorter
            side. It is never under a pixel. Default: 0.02 to 0.05.
        gap: `(low, high)`, above 0: the space between stripes, likewise. Default: 0.15 to 0.3.
        max_angle: The fence turns by up to this many degrees either way; 0 or more. Default: 30.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    require_range("width", width, most=1)
    require_range("gap", gap)
    width_key, gap_key, lattice_key = jax.random.split(key, 3)
    side = shorter_side(images)
    stripes = jnp.maximum(1, side * jax.random.uniform(width_key, (2,), jnp.float32, *width))
    periods = stripes + jnp.maximum(1, side * jax.random.uniform(gap_key, (2,), jnp.float32, *gap))
    down, across = _lattice_phases(lattice_key, images, periods, max_angle)
    hidden = stripes / periods
    return sometimes(key, prob, (down >= hidden[0]) & (across >= hidden[1]))


@per_image
def hide_and_seek(
    key: jax.Array,
    images: jax.Array,
    *,
    cell_sizes: tuple[int, ...] | None = None,
    hide_prob: float = 0.5,
    prob: float = 1.0,
) -> jax.Array:
    """Cuts the image into square cells of a random size, and hides each cell by chance.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`. Only their shape matters.
        cell_sizes: The sides in pixels to draw from, of which at least one is above 0. An image
            that draws 0 stays whole. Default: 0, 16, 32, 44 and 56 at 224 px, scaled with the
            shorter side.
        hide_prob: The chance that a cell is hidden, from 0 to 1. Default: 0.5.
        prob: The chance that an image is masked, from 0 to 1. Default: 1.

    Returns:
        Boolean `[..., H, W]`; True means keep.
    """
    if cell_sizes is None:
        cell_sizes = (0, *(scaled(images, size, at_side=224) for size in (16, 32, 44, 56)))
    usable = cell_sizes and min(cell_sizes) >= 0 and max(cell_sizes) > 0
    require(usable, f"cell_sizes needs a positive size and no negative one, not {cell_sizes}")
    require_fraction("hide_prob", hide_prob)
    size_key, cells_key = jax.random.split(key)
    height, width = images.shape[:2]
    smallest = min(size for size in cell_sizes if size)
    size = jax.random.choice(size_key, jnp.array(cell_sizes))
    shape = (math.ceil(height / smallest), math.ceil(width / smallest))
    cells = (jax.random.uniform(cells_key, shape) >= hide_prob) | (size == 0)
    step = jnp.maximum(size, smallest)
    # A product spreads the cells sideways faster than a gather does; whole rows gather quickly.
    cols = jax.nn.one_hot(jnp.arange(width) // step, shape[1])
    keep = (cells.astype(jnp.float32) @ cols.T > 0.5)[jnp.arange(height) // step]
    return sometimes(key, prob, keep)


def outside(image: jax.Array, corner: jax.Array, size: jax.Array) -> jax.Array:
    """`[H, W]` that is False in the rectangle with this (top, left) and (height, width)."""
    rows, cols = (jnp.arange(image.shape[axis]) - corner[axis] for axis in (0, 1))
    return ((rows < 0) | (rows >= size[0]))[:, None] | ((cols < 0) | (cols >= size[1]))


def _lattice_phases(
    key: jax.Array, image: jax.Array, periods: jax.Array, max_angle: float
) -> tuple[jax.Array, jax.Array]:
    """Each pixel's place, from 0 to 1, along both axes of a shifted and rotated lattice."""
    require(max_angle >= 0, f"max_angle must not be negative, not {max_angle}")
    turn, *shifts = jax.random.uniform(key, (3,))
    down = jnp.arange(image.shape[0], dtype=jnp.float32)[:, None]
    across = jnp.arange(image.shape[1], dtype=jnp.float32)[None]
    if max_angle:
        angle = jnp.deg2rad(max_angle) * (2 * turn - 1)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        down, across = cos * down + sin * across, cos * across - sin * down
    down, across = down / periods[0] + shifts[0], across / periods[1] + shifts[1]
    return down - jnp.floor(down), across - jnp.floor(across)
