"""Applying a mask."""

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
    """`_select` in the form that XLA vectorises on a CPU, which is about four times faster.

    Over interleaved channels only a product vectorises, and only if the mask is already in
    memory. XLA fuses through an optimisation barrier but not into a branch, hence the two arms.
    """

    def weight() -> jax.Array:
        return keep[..., None].astype(jnp.uint8)

    return jax.lax.cond(
        keep.ravel()[0],
        lambda: images * weight() + fill * (1 - weight()),
        lambda: fill + (images - fill) * weight(),
    )
