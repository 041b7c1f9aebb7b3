"""Colour operations with Pillow's arithmetic, on one uint8 image, and colour jitter."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from gbgm_jax.errors import require, require_fraction
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.checks import in_colour


def to_bytes(image: jax.Array) -> jax.Array:
    """Rounds an image of floats from 0 to 1 to uint8. One that is uint8 is returned as it is."""
    if image.dtype == jnp.uint8:
        return image
    return jnp.clip(jnp.round(image.astype(jnp.float32) * 255), 0, 255).astype(jnp.uint8)


def from_bytes(image: jax.Array, dtype: DTypeLike) -> jax.Array:
    """Undoes `to_bytes`, for an image whose dtype was `dtype`."""
    return image if dtype == jnp.uint8 else (image / 255).astype(dtype)


def grey(image: jax.Array) -> jax.Array:
    """The luma of an RGB image, or else the mean over its channels, as float `[H, W, 1]`."""
    if image.shape[-1] != 3:
        return jnp.round(image.mean(-1, keepdims=True))
    red, green, blue = (image[..., c : c + 1].astype(jnp.int32) for c in range(3))
    return ((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16).astype(jnp.float32)


def mean_grey(image: jax.Array) -> jax.Array:
    """The mean of `grey` over the image, rounded to a whole level."""
    return jnp.floor(grey(image).mean() + 0.5)


def smooth(image: jax.Array) -> jax.Array:
    """A 3x3 blur that weights the centre five times, and leaves the border as it is."""
    height, width = image.shape[:2]
    padded = jnp.pad(image, ((1, 1), (1, 1), (0, 0))).astype(jnp.int16)
    total = sum(padded[y : y + height, x : x + width] for y in range(3) for x in range(3))
    blurred = jnp.round((total + 4 * image.astype(jnp.int16)) / 13)
    rows, cols = ((jnp.arange(n) > 0) & (jnp.arange(n) < n - 1) for n in (height, width))
    return jnp.where((rows[:, None] & cols)[..., None], blurred, image)


def blend(base: ArrayLike, image: jax.Array, factor: ArrayLike) -> jax.Array:
    """Gives `base` at a factor of 0 and `image` at 1, as uint8. Larger factors extrapolate."""
    return jnp.clip(base + factor * (image.astype(jnp.float32) - base), 0, 255).astype(jnp.uint8)


def histograms(image: jax.Array) -> jax.Array:
    """How many pixels have each level in each channel, as `[C, 256]`."""
    return jnp.zeros(image.shape[-1] * 256, jnp.int32).at[_slots(image)].add(1).reshape(-1, 256)


def look_up(image: jax.Array, tables: jax.Array) -> jax.Array:
    """Maps each channel through its row of `[C, 256]` tables."""
    return jnp.take(tables.astype(jnp.uint8).ravel(), _slots(image), mode="clip")


def _slots(image: jax.Array) -> jax.Array:
    return image.astype(jnp.int32) + 256 * jnp.arange(image.shape[-1])


def autocontrast_tables(image: jax.Array) -> jax.Array:
    """The tables for `look_up` that stretch each of the image's channels over 0 to 255."""
    levels, channels = jnp.arange(256), image.shape[-1]
    lines = image.reshape(len(image), -1)  # Whole lines are compared first, which vectorises.
    low = lines.min(0).reshape(-1, channels).min(0)[:, None].astype(jnp.int32)
    span = lines.max(0).reshape(-1, channels).max(0)[:, None] - low
    stretched = jnp.clip((levels - low) * 255 // jnp.maximum(span, 1), 0, 255)
    return jnp.where(span > 0, stretched, levels)


def equalize_tables(counts: jax.Array) -> jax.Array:
    """From `histograms` to the tables for `look_up` that make each channel's histogram flat."""
    levels = jnp.arange(256)
    darker = jnp.cumsum(counts, 1) - counts
    step = jnp.where(counts > 0, darker, 0).max(1, keepdims=True) // 255
    spread = jnp.minimum((darker + step // 2) // jnp.maximum(step, 1), 255)
    return jnp.where(step > 0, spread, levels)


@in_colour
@per_image
def color_jitter(key: jax.Array, images: jax.Array, *, strength: float = 0.2) -> jax.Array:
    """Scales each image's brightness, contrast and saturation, in that order, by random factors.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8, or float from 0 to 1.
        strength: From 0 to 1. Each factor is uniform within this distance of 1. Default: 0.2.

    Returns:
        Images of the same shape and dtype. Floats come back in steps of 1/255.
    """
    require_fraction("strength", strength)
    factors = jax.random.uniform(key, (3,), minval=1 - strength, maxval=1 + strength)
    image = blend(0.0, to_bytes(images), factors[0])
    image = blend(mean_grey(image), image, factors[1])
    return from_bytes(blend(grey(image), image, factors[2]), images.dtype)


@in_colour
@per_image
def hue_jitter(key: jax.Array, images: jax.Array, *, strength: float = 0.015) -> jax.Array:
    """Turns each image's hues by a random angle, and keeps their saturation and value.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, 3]`, uint8, or float from 0 to 1.
        strength: The largest turn either way, as a share of the circle. Default: 0.015.

    Returns:
        Images of the same shape and dtype. Floats come back in steps of 1/255.
    """
    require_fraction("strength", strength)
    require(images.shape[-1] == 3, f"hues need 3 channels, not {images.shape[-1]}")
    red, green, blue = jnp.unstack(to_bytes(images).astype(jnp.float32), axis=-1)
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    sides = [green - blue, blue - red + 2 * chroma]
    sixths = jnp.select([value == red, value == green], sides, red - green + 4 * chroma)
    turn = jax.random.uniform(key, minval=-strength, maxval=strength)
    sixths = sixths / jnp.maximum(chroma, 1) + 6 * turn

    # Each channel is a trapezium over the circle, and their peaks are a third of it apart.
    places = (sixths[..., None] + jnp.array([5, 3, 1])) % 6
    dips = jnp.clip(jnp.minimum(places, 4 - places), 0, 1)
    turned = jnp.round(value[..., None] - chroma[..., None] * dips)
    return from_bytes(turned.astype(jnp.uint8), images.dtype)
