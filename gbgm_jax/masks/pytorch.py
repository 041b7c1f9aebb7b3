"""The masks, for a batch of PyTorch tensors. It does not import PyTorch."""

import functools
import multiprocessing
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from gbgm_jax import masks
from gbgm_jax.errors import require

Tensor = Any


def keep(
    images: Tensor, mask: Callable[..., jax.Array] = masks.gbgm, *, seed: int, **options: Any
) -> Tensor:
    """Draws a mask for each image. The tensors pass to JAX and back through DLPack.

    Args:
        images: `[N, C, H, W]`, uint8 or float, on a device that JAX has too.
        mask: Any function of `gbgm_jax.masks.MASKS`, or one of your own like them.
        seed: Decides the draw, so give each batch another, such as the number of its step.
        **options: The mask's own, such as `ratio` and `prob`.

    Returns:
        A boolean `[N, 1, H, W]` tensor on the images' device, False on the pixels to hide.
    """
    is_forked = multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork"
    require(
        not is_forked,
        "JAX can hang in a forked worker; mask each batch after the DataLoader has made it",
    )
    require(images.ndim == 4, f"images must be [N, C, H, W], not {tuple(images.shape)}")
    batch = jnp.from_dlpack(images.detach().contiguous())
    drawn = _drawn(seed, batch, mask, tuple(sorted(options.items())))
    return sys.modules["torch"].from_dlpack(drawn)


def masked(
    images: Tensor,
    mask: Callable[..., jax.Array] = masks.gbgm,
    *,
    seed: int,
    fill: float = 0,
    **options: Any,
) -> Tensor:
    """Hides pixels, as `keep` draws them.

    Args:
        images: As for `keep`. Gradients pass through those that are kept.
        mask: As for `keep`.
        seed: As for `keep`.
        fill: The value of hidden pixels. In normalised images, 0 is the mean colour.
        **options: The mask's own.

    Returns:
        A new tensor like `images`.
    """
    return images.masked_fill(~keep(images, mask, seed=seed, **options), fill)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _drawn(
    seed: int, images: jax.Array, mask: Callable[..., jax.Array], options: tuple[Any, ...]
) -> jax.Array:
    return mask(jax.random.key(seed), jnp.moveaxis(images, 1, -1), **dict(options))[:, None]
