"""Applying a mask."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gbgm_jax.errors import require


@jax.jit
def apply(images: jax.Array, keep: jax.Array, fill: ArrayLike = 0) -> jax.Array:
    """Replaces the pixels that a mask hides.

    Args:
        images: `[..., H, W, C]`, uint8 or float.
        keep: `[..., H, W]`, False on the pixels to replace. One mask may serve a whole batch.
        fill: In the images' units: a number, one number for each channel, or an array like the
            images, such as noise. Default: 0.

    Returns:
        The masked images, in the dtype of `images`.

    Example:
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import masks
        >>> image = jnp.full((1, 2, 3), 200, jnp.uint8)
        >>> masks.apply(image, jnp.array([[True, False]]), fill=128).tolist()
        [[[200, 200, 200], [128, 128, 128]]]
    """
    fits = images.ndim >= 3 and keep.shape[-2:] == images.shape[-3:-1]
    require(fits, f"a mask of shape {keep.shape} does not fit images of shape {images.shape}")
    keep, fill = keep.astype(bool), jnp.asarray(fill).astype(images.dtype)
    if images.dtype != jnp.uint8 or not keep.size:
        return _select(images, keep, fill)
    return jax.lax.platform_dependent(images, keep, fill, cpu=_select_bytes, default=_select)


def _select(images: jax.Array, keep: jax.Array, fill: jax.Array) -> jax.Array:
    return jnp.where(keep[..., None], images, fill)


def _select_bytes(images: jax.Array, keep: jax.Array, fill: jax.Array) -> jax.Array:
    return select_bytes(images, lambda kept: (kept[..., None], fill), keep)


def select_bytes(
    images: jax.Array, choice: Callable[..., tuple[jax.Array, jax.Array]], *parts: jax.Array
) -> jax.Array:
    """`where(keep, images, fill)` for bytes, in the form that XLA vectorises on a CPU.

    Only a product vectorises, and only if the mask's `parts` are already in memory. XLA fuses
    through an optimisation barrier but not into a branch, hence the two arms, in which
    `choice(*parts)` gives `keep` and `fill`. This is about four times faster than `where`.
    """

    def product(from_fill: bool) -> jax.Array:
        keep, fill = choice(*parts)
        weight = keep.astype(jnp.uint8)
        if from_fill:
            return fill + (images - fill) * weight
        return images * weight + fill * (1 - weight)

    return jax.lax.cond(parts[0].ravel()[0], lambda: product(False), lambda: product(True))
