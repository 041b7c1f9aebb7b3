"""PSNR and SSIM."""

from types import ModuleType

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gbgm_jax.extras import import_extra

_LEAST_ERROR = 1 / 255**2 / 12  # That of rounding to bytes. It keeps a flat image's PSNR finite.
SSIM_WINDOW = 11


def psnr(truth: ArrayLike, guess: ArrayLike, where: ArrayLike | None = None) -> jax.Array:
    """In dB, for each of `[N, H, W, C]` images from 0 to 1, over the pixels marked in `where`."""
    errors = jnp.square(jnp.subtract(truth, guess)).mean(3).mean((1, 2), where=where)
    return -10 * jnp.log10(jnp.maximum(errors, _LEAST_ERROR))


def ssim_library() -> ModuleType:
    """dm_pix, or an `InputError` that says how to install it."""
    return import_extra("dm_pix", "reconstruction", "scoring an MAE")


def ssim(truth: jax.Array, guess: jax.Array) -> jax.Array:
    """For each image, as for `psnr`, with the original paper's Gaussian window."""
    return jnp.asarray(ssim_library().ssim(truth, guess, filter_size=SSIM_WINDOW))
