"""The published masks that GBGM is compared with. They look only at an image's size."""

import jax
import jax.numpy as jnp

from gbgm_jax.errors import require, require_fraction, require_positive, require_range
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.blocks import is_large, scaled, shorter_side

_ERASING_ATTEMPTS = 16


@per_image
def cutout(key: jax.Array, images: jax.Array, *, size: int | None = None) -> jax.Array:
    """One square with a uniform centre, clipped at the edges. Default: half the shorter side."""
    size = scaled(images, 16, at_side=32) if size is None else size
    require_positive("size", size)
    centre = jax.random.randint(key, (2,), 0, jnp.array(images.shape[:2]))
    return _outside(images, centre - size // 2, jnp.array([size, size]))


@per_image
def random_erasing(
    key: jax.Array,
    images: jax.Array,
    *,
    area: tuple[float, float] | None = None,
    aspect: tuple[float, float] = (0.3, 3.3),
) -> jax.Array:
    """One rectangle inside the image, of uniform `area` and log-uniform `aspect`.

    The area is 0.02 to 0.4 by default, or to 0.33 from 112 px. If no draw fits, as with a large
    area on a narrow image, the first one is cut to fit.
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
    size = jnp.clip(sizes[jnp.argmax((sizes <= bounds).all(1))], 1, bounds)
    return _outside(images, (draws[0] * (bounds - size + 1)).astype(jnp.int32), size)


@per_image
def gridmask(
    key: jax.Array,
    images: jax.Array,
    *,
    period: tuple[int, int] | None = None,
    keep_ratio: float | None = None,
    max_angle: float | None = None,
) -> jax.Array:
    """A lattice of squares that removes `(1 - keep_ratio) ** 2` of the area.

    Defaults at 32 px: period 24 to 32, `keep_ratio` 0.4, no rotation. At 224 px: period 96 to
    223, `keep_ratio` 0.6, any rotation. Periods scale with the image; angles are in degrees.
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
    return (down < keep_ratio) | (across < keep_ratio)


@per_image
def fencemask(
    key: jax.Array,
    images: jax.Array,
    *,
    width: tuple[float, float] = (0.02, 0.05),
    gap: tuple[float, float] = (0.15, 0.3),
    max_angle: float = 30.0,
) -> jax.Array:
    """Two crossing sets of thin stripes. `width` and `gap` are fractions of the shorter side."""
    require_range("width", width, most=1)
    require_range("gap", gap)
    width_key, gap_key, lattice_key = jax.random.split(key, 3)
    side = shorter_side(images)
    stripes = jnp.maximum(1, side * jax.random.uniform(width_key, (2,), jnp.float32, *width))
    periods = stripes + jnp.maximum(1, side * jax.random.uniform(gap_key, (2,), jnp.float32, *gap))
    down, across = _lattice_phases(lattice_key, images, periods, max_angle)
    hidden = stripes / periods
    return (down >= hidden[0]) & (across >= hidden[1])


@per_image
def hide_and_seek(
    key: jax.Array,
    images: jax.Array,
    *,
    cell_sizes: tuple[int, ...] | None = None,
    hide_prob: float = 0.5,
) -> jax.Array:
    """Draws one of `cell_sizes` and hides each cell with `hide_prob`; a size of 0 hides nothing.

    The default is 0, 16, 32, 44 and 56 at 224 px, and scales with the image.
    """
    if cell_sizes is None:
        cell_sizes = (0, *(scaled(images, size, at_side=224) for size in (16, 32, 44, 56)))
    require(
        cell_sizes and min(cell_sizes) >= 0 and max(cell_sizes) > 0,
        f"cell_sizes needs a positive size and no negative one, not {cell_sizes}",
    )
    require_fraction("hide_prob", hide_prob)
    size_key, cells_key = jax.random.split(key)
    height, width = images.shape[:2]
    smallest = min(size for size in cell_sizes if size)
    size = jax.random.choice(size_key, jnp.array(cell_sizes))
    shape = (-(-height // smallest), -(-width // smallest))
    cells = (jax.random.uniform(cells_key, shape) >= hide_prob) | (size == 0)
    step = jnp.maximum(size, smallest)
    # A product spreads the cells sideways faster than a gather does; whole rows gather quickly.
    cols = jax.nn.one_hot(jnp.arange(width) // step, shape[1])
    return (cells.astype(jnp.float32) @ cols.T > 0.5)[jnp.arange(height) // step]


def _outside(image: jax.Array, corner: jax.Array, size: jax.Array) -> jax.Array:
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
