"""ADCD-Net's training step, and its loader. No library has either, so there is no peer."""

import collections
from collections.abc import Iterator

from benchmarks.measure import Contender, Work
from benchmarks.setting import CLASSES, Setting
from benchmarks.training import Ours
from gbgm_jax.config import load_config


def _as_pages(setting: Setting, side: int) -> str:
    """The photos, with their bright pixels as a stand-in for edits."""
    return setting.with_masks("pages", side, lambda image: image[..., 0] > 200)


def tampering(setting: Setting) -> Iterator[Work]:
    count, side = (2, 32) if setting.small else (20 if setting.accelerated else 1, 256)
    options = {
        "data.source": _as_pages(setting, 2 * side),
        "data.image_size": side,
        "model.name": "restormer_small" if setting.small else "restormer",
        "train.batch_size": count,
    }
    ours = Ours(options, load_config("doctamper_adcd"))
    yield Work(f"step: ADCD-Net, {count}x{side}x{side}", count, {"auto": ours.step()})
    steps = range(CLASSES * CLASSES // count)
    loading = Contender(lambda: collections.deque(ours.trainer.feed.shuffled(0, steps), maxlen=0))
    name = f"loader: crops of {side} px from pages of {2 * side}, with their DCT"
    yield Work(name, count * len(steps), {"threads": loading})
