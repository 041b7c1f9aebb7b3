"""Crops, flips and rotations.

They sample the nearest pixel and their draws depend on the key alone, so the same call with the
same key moves a label map exactly as it moves the image.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gbgm_jax import masks
from gbgm_jax.errors import require, require_choice
from gbgm_jax.masks.batching import per_image
from gbgm_jax.target import current_target


def warp(image: jax.Array, matrix: jax.Array, fill: ArrayLike) -> jax.Array:
    """Resamples one `[H, W, C]` image at the nearest pixels, with `fill` for those outside it.

    The 2x3 `matrix` takes an output pixel's (x, y, 1) to the place that it is read from. Both are
    measured from the image's centre.
    """
    height, width = image.shape[:2]
    y = jnp.arange(height)[:, None] + (1 - height) / 2
    x = jnp.arange(width)[None] + (1 - width) / 2
    cols = jnp.floor(matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] + width / 2)
    rows = jnp.floor(matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] + height / 2)
    inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    index = rows.astype(jnp.int32) * width + cols.astype(jnp.int32)
    pixels = image.reshape(height * width, -1)
    if image.dtype == jnp.uint8 and pixels.shape[1] <= 4 and current_target().is_cpu:
        return _read_as_words(pixels, index, inside, fill)
    return masks.apply(jnp.take(pixels, index, axis=0, mode="clip"), inside, fill)


def _read_as_words(
    pixels: jax.Array, index: jax.Array, inside: jax.Array, fill: ArrayLike
) -> jax.Array:
    """Reads `[P, C]` bytes at `index` as one word a pixel, which a CPU does three times faster."""
    shifts = 8 * np.arange(pixels.shape[1], dtype=np.uint32)

    def packed(levels: jax.Array) -> jax.Array:
        return jnp.asarray(
            sum(levels[..., c].astype(jnp.uint32) << s for c, s in enumerate(shifts))
        )

    words = packed(pixels)
    fill = packed(jnp.broadcast_to(jnp.asarray(fill).astype(jnp.uint8), shifts.shape))

    def read() -> jax.Array:
        return jnp.where(inside, jnp.take(words, index, mode="clip"), fill)

    # A branch keeps XLA from fusing the three passes, which would repeat each for every channel.
    moved = jax.lax.cond(words[0] > 0, read, read)
    return (moved[..., None] >> shifts).astype(jnp.uint8)


def rotation_matrix(degrees: ArrayLike) -> jax.Array:
    """The `warp` matrix that turns an image anticlockwise."""
    angle = jnp.deg2rad(degrees)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return jnp.array([[cos, -sin, 0], [sin, cos, 0]])


def move_boxes(boxes: jax.Array, matrix: jax.Array, height: int, width: int) -> jax.Array:
    """Moves boxes as `warp` moves an image of this `height` and `width` with the same `matrix`.

    Boxes are `[K, 4]` pixels: left, top, right and bottom. Each result is the upright box around
    the moved one, cut to the image.
    """
    size = jnp.array([width, height])
    (a, b), (c, d) = matrix[:, :2]
    corners = boxes[:, jnp.array([[0, 1], [2, 1], [0, 3], [2, 3]])]
    x, y = jnp.unstack(corners - size / 2 - matrix[:, 2], axis=-1)
    # The matrix leads from the output to the input, so the corners go through its inverse.
    moved = jnp.stack([d * x - b * y, a * y - c * x], -1) / (a * d - b * c) + size / 2
    return jnp.clip(jnp.concatenate([moved.min(1), moved.max(1)], -1), 0, jnp.tile(size, 2))


def crop_corner(key: jax.Array, padding: int) -> jax.Array:
    """The top and left that `random_crop` draws, in the padded image."""
    return jax.random.randint(key, (2,), 0, 2 * padding + 1)


def flips(key: jax.Array) -> jax.Array:
    """Whether `random_flip` mirrors the image that gets this key."""
    return jax.random.bernoulli(key)


def random_rotation_matrix(key: jax.Array, max_angle: float) -> jax.Array:
    """The `warp` matrix that `random_rotation` draws, for up to `max_angle` degrees either way."""
    return rotation_matrix(jax.random.uniform(key, minval=-max_angle, maxval=max_angle))


@per_image
def random_crop(
    key: jax.Array, images: jax.Array, *, padding: int = 4, mode: str = "reflect"
) -> jax.Array:
    """Pads each image on every side, and crops it back to its size at a random place.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, of any dtype.
        padding: The pixels added to each side, and so the largest shift; 0 or more. Default: 4.
        mode: What is added: `reflect` (the default) or `zeros`.

    Returns:
        Images of the same shape and dtype.
    """
    require(padding >= 0, f"padding must not be negative, not {padding}")
    require_choice("padding mode", mode, ("reflect", "zeros"))
    pad = (padding, padding)
    padded = jnp.pad(images, (pad, pad, (0, 0)), "reflect" if mode == "reflect" else "constant")
    top, left = crop_corner(key, padding)
    return jax.lax.dynamic_slice(padded, (top, left, 0), images.shape)


@per_image
def random_flip(key: jax.Array, images: jax.Array) -> jax.Array:
    """Mirrors each image left to right, with a chance of one half.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, of any dtype.

    Returns:
        Images of the same shape and dtype.
    """
    return jnp.where(flips(key), images[:, ::-1], images)


@per_image
def random_rotation(
    key: jax.Array,
    images: jax.Array,
    *,
    max_angle: float = 10.0,
    fill: float | tuple[float, ...] = 0,
) -> jax.Array:
    """Turns each image about its centre, by a uniformly drawn angle.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, of any dtype.
        max_angle: The largest turn either way, in degrees; 0 or more. Default: 10.
        fill: For the uncovered corners, in the images' units: one value, or one for each channel.
            Default: 0.

    Returns:
        Images of the same shape and dtype.
    """
    require(max_angle >= 0, f"max_angle must not be negative, not {max_angle}")
    return warp(images, random_rotation_matrix(key, max_angle), jnp.asarray(fill))
