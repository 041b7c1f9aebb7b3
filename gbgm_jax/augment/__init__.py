"""Augmentations on the device, with one draw for each image.

Most are `fn(key, images, *, options) -> images`. Those that mix two images are
`fn(key, images, labels, *, options) -> (images, labels)`.
"""

from gbgm_jax.augment.auto import autoaugment
from gbgm_jax.augment.colour import color_jitter, hue_jitter
from gbgm_jax.augment.geometry import random_crop, random_flip, random_rotation
from gbgm_jax.augment.mixing import MIXES, cutmix, mix_masked, mixup, mixup_or_cutmix, saliencymix
from gbgm_jax.augment.rand import randaugment, trivialaugment

__all__ = [
    "MIXES",
    "autoaugment",
    "color_jitter",
    "cutmix",
    "hue_jitter",
    "mix_masked",
    "mixup",
    "mixup_or_cutmix",
    "randaugment",
    "random_crop",
    "random_flip",
    "random_rotation",
    "saliencymix",
    "trivialaugment",
]
