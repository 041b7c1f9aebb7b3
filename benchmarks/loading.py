"""The loader alone: epochs of JPEG files, as uint8 batches of random resized crops."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm.data
from torchvision import transforms

from benchmarks.contenders import TORCH_DEVICE
from benchmarks.measure import Contender, Work
from benchmarks.setting import Setting
from gbgm_jax.config import base_config, override, resolve
from gbgm_jax.data.parallel import CORES
from gbgm_jax.train.trainer import Trainer

_EPOCHS = 5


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


def _epochs_over(folder: Path, batch_size: int) -> Contender:
    values: dict[str, Any] = {
        "data.source": str(folder),
        "augment.crop": "resized",
        "mask.name": "none",
    }
    values |= {"train.devices": 1, "train.batch_size": batch_size, "train.epochs": _EPOCHS}
    settings = resolve(override(base_config(), values))

    def run() -> None:
        trainer = Trainer(settings)  # A new one, which has decoded nothing yet.
        collections.deque(trainer.feed.shuffled(0, range(trainer.steps)), maxlen=0)

    return Contender(run)


def _timms_epochs_over(folder: Path, batch_size: int) -> Contender:
    # The inner loader stops at uint8, as ours does. Its workers are started only once.
    loader = timm_loader(folder, batch_size, 224).loader
    return Contender(lambda: collections.deque(itertools.chain(*[loader] * _EPOCHS), maxlen=0))


def loaders(setting: Setting) -> Iterator[Work]:
    sizes = (("the photos", None, 16), ("the photos enlarged to 3000x2000", (3000, 2000), 1))
    for name, size, batches in sizes:
        batch_size, batches = (5, 2) if setting.small else (32, batches * CORES)
        folder = setting.class_folders(batch_size * batches, size)
        ours = {"threads": _epochs_over(folder, batch_size)}
        peers = {"timm": _timms_epochs_over(folder, batch_size)}
        images = _EPOCHS * batch_size * batches
        yield Work(f"{_EPOCHS} epochs of loading {name}", images, ours, peers, 3, repeats=3)
