"""Crops, flips and rotations.

They sample the nearest pixel and their draws depend on the key alone, so the same call with the
same key moves a label map exactly as it moves the image.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gbgm_jax import masks
from gbgm_jax.errors import require, require_choice
from gbgm_jax.masks.batching import per_image


def warp(image: jax.Array, matrix: jax.Array, fill: ArrayLike) -> jax.Array:
    """Resamples one image. The 2x3 `matrix` maps output (x, y, 1) to input, about the centre."""
    height, width = image.shape[:2]
    y = jnp.arange(height)[:, None] + (1 - height) / 2
    x = jnp.arange(width)[None] + (1 - width) / 2
    cols = jnp.floor(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] + width / 2)
    rows = jnp.floor(matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] + height / 2)
    inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    index = rows.astype(jnp.int32) * width + cols.astype(jnp.int32)
    pixels = jnp.take(image.reshape(height * width, -1), index, axis=0, mode="clip")
    return masks.apply(pixels, inside, fill)


def rotation_matrix(degrees: ArrayLike) -> jax.Array:
    """The `warp` matrix that turns an image anticlockwise."""
    angle = jnp.deg2rad(degrees)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cos, -sin, 0], [sin, cos, 0]])


def move_boxes(boxes: jax.Array, matrix: jax.Array, height: int, width: int) -> jax.Array:
    """Where `warp` takes `[K, 4]` corners: the upright box around each, cut to the image."""
    size = jnp.array([width, height])
    (a, b), (c, d) = matrix[:, :2]
    corners = boxes[:, jnp.array([[0, 1], [2, 1], [0, 3], [2, 3]])] - size / 2 - matrix[:, 2]
    x, y = jnp.unstack(corners, axis=-1)
    moved = jnp.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c) + size / 2
    return jnp.clip(jnp.concatenate([moved.min(1), moved.max(1)], -1), 0, jnp.tile(size, 2))


def crop_corner(key: jax.Array, padding: int) -> jax.Array:
    """The top and left that `random_crop` draws, in the padded image."""
    return jax.random.randint(key, (2,), 0, 2 * padding + 1)


def flips(key: jax.Array) -> jax.Array:
    return jax.random.bernoulli(key)


def random_rotation_matrix(key: jax.Array, max_angle: float) -> jax.Array:
    return rotation_matrix(jax.random.uniform(key, minval=-max_angle, maxval=max_angle))


@per_image
def random_crop(
    key: jax.Array, images: jax.Array, *, padding: int = 4, mode: str = "reflect"
) -> jax.Array:
    """Pads every side, with `reflect` or `zeros`, and crops back to the original size."""
    require(padding >= 0, f"padding must not be negative, not {padding}")
    require_choice("padding mode", mode, ("reflect", "zeros"))
    pad = (padding, padding)
    padded = jnp.pad(images, (pad, pad, (0, 0)), "reflect" if mode == "reflect" else "constant")
    top, left = crop_corner(key, padding)
    return jax.lax.dynamic_slice(padded, (top, left, 0), images.shape)


@per_image
def random_flip(key: jax.Array, images: jax.Array) -> jax.Array:
    """Mirrors half of the images, left to right."""
    return jnp.where(flips(key), images[:, ::-1], images)


@per_image
def random_rotation(
    key: jax.Array,
    images: jax.Array,
    *,
    max_angle: float = 10.0,
    fill: float | tuple[float, ...] = 0,
) -> jax.Array:
    """Turns by up to `max_angle` degrees either way."""
    require(max_angle >= 0, f"max_angle must not be negative, not {max_angle}")
    return warp(images, random_rotation_matrix(key, max_angle), jnp.asarray(fill))
