"""The sample with masks or boxes: the bundled items, scattered over coloured backgrounds."""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.data.sources import SAMPLE_CLASSES, ArraySource, open_sample

SCENE_CLASSES = ("background", *SAMPLE_CLASSES)
_SIDE, _ITEMS = 64, 3
_DARKEST = 16  # Anything darker is the black around an item.


@dataclasses.dataclass(frozen=True, eq=False)
class Scenes:
    """Each item appears in one scene, which depends only on its index.

    The labels are a map of classes, or else `boxes`; an item that is mostly covered is difficult.
    """

    items: ArraySource
    boxes: bool = False

    def __len__(self) -> int:
        return len(self.items) // _ITEMS

    def name(self, index: int) -> str:
        return f"{self.items.split}/scene-{index}"

    @property
    def box_counts(self) -> np.ndarray:
        return np.full(len(self), _ITEMS)

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Any]:
        rng = np.random.default_rng([len(self), index])
        corners = Image.fromarray(rng.integers(0, 110, (3, 3, 3), np.uint8))
        pixels = np.array(corners.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
        classes = self.items.labels[_ITEMS * index :][:_ITEMS]
        owners, shapes = np.zeros((_SIDE, _SIDE), np.uint8), []
        for number, item in enumerate(self.items.images[_ITEMS * index :][:_ITEMS], start=1):
            side = int(rng.integers(24, 37))
            grey = np.asarray(Image.fromarray(item).resize((side, side)))
            top, left = rng.integers(0, _SIDE - side + 1, 2)
            window, solid = np.s_[top : top + side, left : left + side], grey > _DARKEST
            pixels[window][solid] = (100 + 0.6 * grey[solid, None]) * rng.uniform(0.6, 1, 3)
            owners[window][solid] = number
            shapes.append(owners == number)
        if not self.boxes:
            return Image.fromarray(pixels), np.array([0, *(1 + classes)], np.uint8)[owners]
        rows = []
        for number, (shape, label) in enumerate(zip(shapes, classes, strict=True), start=1):
            kind = Kind.DIFFICULT if (owners[shape] == number).mean() < 0.5 else Kind.PLAIN
            rows.append((*(Image.fromarray(shape).getbbox() or (0,) * 4), label, kind))
        return Image.fromarray(pixels), Objects.of(rows)

    def identity(self) -> bytes:
        return b"scenes" + self.items.identity()


def open_scenes(boxes: bool = False) -> dict[str, Scenes]:
    return {items.split: Scenes(items, boxes) for items in open_sample()}
