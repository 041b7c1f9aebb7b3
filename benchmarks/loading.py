"""The loader alone: JPEG files to uint8 batches of random resized crops."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm.data
from torchvision import transforms

from benchmarks.contenders import TORCH_DEVICE
from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from gbgm_jax.config import base_config, override, resolve
from gbgm_jax.data.loader import CORES
from gbgm_jax.train.trainer import Trainer


def timm_loader(folder: Path, batch_size: int, side: int, padded: bool = False) -> Any:
    loader = timm.data.create_loader(
        timm.data.ImageDataset(str(folder / "train")),
        side,
        batch_size,
        is_training=True,
        color_jitter=0,
        num_workers=CORES,
        pin_memory=TORCH_DEVICE.type == "cuda",
        device=TORCH_DEVICE,
    )
    if padded:
        crop = transforms.RandomCrop(side, 4, padding_mode="reflect")
        loader.dataset.transform.transforms[0] = crop
    return loader


def _pass_over(folder: Path, batch_size: int) -> Contender:
    settings = {"data.source": str(folder), "augment.crop": "resized", "train.devices": 1}
    resolved = resolve(override(base_config(), settings | {"train.batch_size": batch_size}))
    trainer = Trainer(resolved)
    steps = range(int(trainer.steps_per_epoch))
    return Contender(lambda: collections.deque(trainer.feed.shuffled(0, steps), maxlen=0))


def _timms_pass_over(folder: Path, batch_size: int) -> Contender:
    # The inner loader stops at uint8, as ours does.
    loader = timm_loader(folder, batch_size, 224).loader
    return Contender(lambda: collections.deque(loader, maxlen=0))


def loaders(setting: Setting) -> Iterator[Work]:
    sizes = (("the photos", None, 16), ("the photos enlarged to 3000x2000", (3000, 2000), 2))
    for name, size, batches in sizes:
        batch_size, batches = (5, 2) if setting.small else (32, batches * CORES)
        folder = setting.class_folders(batch_size * batches, size)
        ours = {"threads": _pass_over(folder, batch_size)}
        peers = {"timm": _timms_pass_over(folder, batch_size)}
        yield Work(f"loader: {name}", batch_size * batches, ours, peers, 2)
