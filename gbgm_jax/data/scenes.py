"""The segmentation sample: the bundled items, tinted and scattered over coloured backgrounds."""

import dataclasses

import numpy as np
from PIL import Image

from gbgm_jax.data.sources import SAMPLE_CLASSES, ArraySource, open_sample

SCENE_CLASSES = ("background", *SAMPLE_CLASSES)
_SIDE, _ITEMS = 64, 3
_DARKEST = 16  # Anything darker is the black around an item.


@dataclasses.dataclass(frozen=True, eq=False)
class Scenes:
    """Each item appears in one scene, which depends only on its index."""

    items: ArraySource

    def __len__(self) -> int:
        return len(self.items) // _ITEMS

    def name(self, index: int) -> str:
        return f"{self.items.split}/scene-{index}"

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, np.ndarray]:
        rng = np.random.default_rng([len(self), index])
        corners = Image.fromarray(rng.integers(0, 110, (3, 3, 3), np.uint8))
        pixels = np.array(corners.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
        labels = np.zeros((_SIDE, _SIDE), np.uint8)
        for item in range(_ITEMS * index, _ITEMS * (index + 1)):
            side = int(rng.integers(24, 37))
            grey = np.asarray(Image.fromarray(self.items.images[item]).resize((side, side)))
            top, left = rng.integers(0, _SIDE - side + 1, 2)
            window, solid = np.s_[top : top + side, left : left + side], grey > _DARKEST
            pixels[window][solid] = (100 + 0.6 * grey[solid, None]) * rng.uniform(0.6, 1, 3)
            labels[window][solid] = 1 + self.items.labels[item]
        return Image.fromarray(pixels), labels

    def identity(self) -> bytes:
        return b"scenes" + self.items.identity()


def open_scenes() -> dict[str, Scenes]:
    return {items.split: Scenes(items) for items in open_sample()}
