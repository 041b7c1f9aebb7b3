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
    # Without the barrier, the mask's own computation is fused in, and nothing is vectorised.
    return blend_bytes(
        images, jax.lax.optimization_barrier(keep.astype(jnp.uint8))[..., None], fill
    )


def blend_bytes(images: jax.Array, keep: jax.Array, fill: jax.Array) -> jax.Array:
    """`where(keep, images, fill)` for bytes, and a `keep` of zeros and ones in bytes too.

    On a CPU, XLA vectorises this product, which makes it about six times as fast as `where`.
    """
    return fill + (images - fill) * keep
