"""Masks and AutoAugment, drawn for each image and applied to a uint8 batch."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import albumentations
import jax
import kornia.augmentation
import numpy as np
import torch
from PIL import Image
from timm.data import auto_augment, random_erasing
from torchvision.transforms import v2

from benchmarks import torch_versions
from benchmarks.contenders import TORCH_DEVICE, of_jax, of_torch, on_any_threads
from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from gbgm_jax import augment, masks

SHAPES = ((128, 32), (32, 224), (64, 512))
_BASELINES = ("cutout", "random_erasing", "gridmask", "hide_and_seek", "fencemask", "autoaugment")
_PAPERS_METHODS = ("random_erasing", "autoaugment", "gridmask", "hide_and_seek", "gbgm")


def _ours(method: str, images: np.ndarray, **options: Any) -> Contender:
    def run(key: jax.Array, images: jax.Array) -> Any:
        if method == "autoaugment":
            return augment.autoaugment(key, images, policy=_policy(images))
        if method == "one pass":
            return images ^ 1
        if method == "reuse":
            keep, reused = masks.reuse(key, images)
            return masks.apply(images, keep), reused
        return masks.apply(images, masks.MASKS[method](key, images, **options))

    # A new draw for every call, because AutoAugment's time depends on what it draws.
    keys = itertools.cycle(list(jax.random.split(jax.random.key(0), 64)))
    compiled, batch = jax.jit(run), jax.device_put(images)
    return of_jax(lambda: compiled(next(keys), batch), lambda: compiled.lower(next(keys), batch))


def _policy(images: Any) -> str:
    return "cifar10" if images.shape[1] < 112 else "imagenet"


def planes_of(images: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().to(TORCH_DEVICE)


def each(transform: Callable[[Any], Any], images: Any) -> Callable[[], object]:
    return lambda: [transform(image) for image in images]


def _albumentations(transform: Any, images: np.ndarray) -> dict[str, Contender]:
    return {"albumentations": Contender(each(lambda image: transform(image=image), images))}


def _peers(method: str, images: np.ndarray) -> dict[str, Contender]:
    """Those that have the method. timm and torchvision may overwrite their input."""
    side, planes = images.shape[1], planes_of(images)
    if method == "cutout":
        square = (side // 2, side // 2)
        return _albumentations(albumentations.CoarseDropout((1, 1), square, square, p=1), images)
    if method == "gridmask":
        ratio, period = (0.6, (24, 32)) if side < 112 else (0.4, (side * 96 // 224, side - 1))
        return _albumentations(albumentations.GridDropout(ratio, True, period, p=1), images)
    floats = planes / 255  # kornia takes nothing else.
    if method == "random_erasing":
        area = (0.02, 0.4 if side < 112 else 0.33)
        timms = random_erasing.RandomErasing(1, *area, device=TORCH_DEVICE)
        visions = v2.RandomErasing(1, area, inplace=True)
        return {
            **on_any_threads("timm, in place", partial(timms, planes)),
            "timm, on a copy": of_torch(lambda: timms(planes.clone())),
            **on_any_threads("torchvision, in place", each(visions, planes)),
            "kornia": of_torch(partial(kornia.augmentation.RandomErasing(area, p=1), floats)),
            **_albumentations(albumentations.Erasing(area, p=1), images),
        }
    if method == "autoaugment":
        # kornia's is left out: it draws one sub-policy for the whole batch.
        pillows = [Image.fromarray(image) for image in images]
        visions = v2.AutoAugment(v2.AutoAugmentPolicy(_policy(images)))
        peers = on_any_threads("torchvision", each(visions, planes))
        peers["torchvision, Pillow"] = Contender(each(visions, pillows))
        if _policy(images) == "imagenet":
            nearest = {"interpolation": Image.Resampling.NEAREST}
            timms = auto_augment.auto_augment_transform("original", nearest)
            peers["timm"] = Contender(each(timms, pillows))
        return peers
    return {}


def batches(setting: Setting) -> Iterator[tuple[str, np.ndarray]]:
    for count, side in ((4, 32), (2, 224)) if setting.small else SHAPES:
        yield f"{count}x{side}x{side}", setting.batch(count, side)


def baselines(setting: Setting) -> Iterator[Work]:
    for method in _BASELINES:
        for shape, images in batches(setting):
            # The peer's grid cannot turn, so ours does not.
            options = {"max_angle": 0.0} if method == "gridmask" else {}
            ours = {"jit": _ours(method, images, **options)}
            yield Work(f"{method}, {shape}", len(images), ours, _peers(method, images), 2)


def ours_alone(setting: Setting) -> Iterator[Work]:
    """GBGM and MaskAnyNet, beside PyTorch versions of them and beside one pass over the batch."""
    for shape, images in batches(setting):
        side, planes = images.shape[1], planes_of(images)
        block = 4 if side < 112 else 32
        cells = (1, 4) if side < 112 else (round(side / 56), round(side / 14))
        gbgm = {"jit": _ours("gbgm", images, block_size=block, stages=2)}
        for name, ours, function in (
            ("two-stage GBGM", gbgm, partial(torch_versions.gbgm, block=block)),
            (
                "MaskAnyNet",
                {"jit": _ours("reuse", images)},
                partial(torch_versions.reuse, cells=cells),
            ),
        ):
            compiled = torch.compile(function, dynamic=False)
            peers = on_any_threads("PyTorch", partial(function, planes))
            peers["torch.compile"] = of_torch(partial(compiled, planes))
            yield Work(f"{name}, {shape}", len(images), ours, peers, 2)
        yield _against_one_pass(shape, images, gbgm)
    if not setting.small:
        images = setting.batch(256, 224)
        yield _against_one_pass("256x224x224", images, {"jit": _ours("gbgm", images)})


def _against_one_pass(shape: str, images: np.ndarray, gbgm: dict[str, Contender]) -> Work:
    floor = {"one pass": _ours("one pass", images)}
    return Work(f"two-stage GBGM against one pass, {shape}", len(images), gbgm, floor, 1 / 3)


def scaling(setting: Setting) -> Iterator[Work]:
    for count in (1, 2, 4) if setting.small else (1, 2, 4, 8, 16, 32):
        images = setting.batch(count, 224)
        ours = {method: _ours(method, images) for method in _PAPERS_METHODS}
        yield Work(f"batch of {count}", count, ours)
