"""Augmentations on the device: `fn(key, images, *, options) -> images`, one draw per image."""

from gbgm_jax.augment.auto import autoaugment
from gbgm_jax.augment.colour import color_jitter
from gbgm_jax.augment.geometry import random_crop, random_flip, random_rotation

__all__ = ["autoaugment", "color_jitter", "random_crop", "random_flip", "random_rotation"]
