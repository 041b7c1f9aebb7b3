"""Mixing and the policies that draw their operations, on a uint8 batch."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from PIL import Image
from timm.data import Mixup, auto_augment
from torchvision.transforms import v2

from benchmarks.contenders import TORCH_DEVICE, of_jax, on_any_threads
from benchmarks.masks import batches, each, planes_of
from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from gbgm_jax import augment

_CLASSES = 100


def _ours(function: Callable[..., Any], *arrays: np.ndarray) -> dict[str, Contender]:
    keys = itertools.cycle(list(jax.random.split(jax.random.key(0), 64)))
    compiled, given = jax.jit(function), jax.device_put(arrays)
    calls = (lambda: compiled(next(keys), *given), lambda: compiled.lower(next(keys), *given))
    return {"jit": of_jax(*calls)}


def _mixing_peers(method: str, images: np.ndarray, labels: np.ndarray) -> dict[str, Contender]:
    """torchvision draws one share for the whole batch. timm overwrites its input."""
    if method == "saliencymix":
        return {}
    blends, planes = method == "mixup", planes_of(images)
    # Only timm's collate function blends bytes, and that is slower than these on floats.
    pixels, targets = planes / 255 if blends else planes, torch.from_numpy(labels).to(TORCH_DEVICE)
    visions = (v2.MixUp if blends else v2.CutMix)(num_classes=_CLASSES)
    peers = on_any_threads("torchvision", lambda: visions(pixels, targets))
    for mode in ("elem", "batch"):
        timms = Mixup(float(blends), float(not blends), mode=mode, num_classes=_CLASSES)
        peers |= on_any_threads(f"timm, {mode}", partial(timms, pixels, targets))
    return peers


def _policy_peers(method: str, images: np.ndarray) -> dict[str, Contender]:
    """kornia's are left out, since they draw one operation for the whole batch."""
    pillows = [Image.fromarray(image) for image in images]
    if method == "randaugment":  # torchvision's applies both operations always, so does more.
        nearest = {"interpolation": Image.Resampling.NEAREST}
        timms = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", nearest)
        return {"timm": Contender(each(timms, pillows))}
    visions = v2.TrivialAugmentWide()
    peers = on_any_threads("torchvision", each(visions, planes_of(images)))
    return peers | {"torchvision, Pillow": Contender(each(visions, pillows))}


def augmentations(setting: Setting) -> Iterator[Work]:
    for method in ("mixup", "cutmix", "saliencymix"):
        for shape, images in batches(setting):
            labels = np.arange(len(images)) % _CLASSES
            ours = _ours(augment.MIXES[method], images, np.eye(_CLASSES, dtype=np.float32)[labels])
            peers = _mixing_peers(method, images, labels)
            yield Work(f"{method}, {shape}", len(images), ours, peers, 2)
    for method in ("randaugment", "trivialaugment"):
        for shape, images in batches(setting):
            ours = _ours(getattr(augment, method), images)
            yield Work(f"{method}, {shape}", len(images), ours, _policy_peers(method, images), 2)
