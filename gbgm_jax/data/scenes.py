"""The sample with masks or boxes: the bundled items, scattered over coloured backgrounds."""

import dataclasses

import numpy as np
from PIL import Image

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.data.sources import SAMPLE_CLASSES, ArraySource, Stored, open_sample

SCENE_CLASSES = ("background", *SAMPLE_CLASSES)
_SIDE, _ITEMS = 64, 3
_DARKEST = 16  # Anything darker is the black around an item.


@dataclasses.dataclass(frozen=True, eq=False)
class Scenes:
    """A source of scenes that each show three of `items`, and depend only on their index.

    A scene's label is a map of `SCENE_CLASSES`. With `boxes` it is `Objects` instead, among which
    an item that is mostly covered is difficult.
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

    def read(
        self, index: int, at_least: int | None = None
    ) -> tuple[Image.Image, np.ndarray | Objects]:
        rng = np.random.default_rng([len(self), index])
        corners = Image.fromarray(rng.integers(0, 110, (3, 3, 3), np.uint8))
        pixels = np.array(corners.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))
        shown = slice(_ITEMS * index, _ITEMS * (index + 1))
        classes = self.items.labels[shown]
        owners = np.zeros((_SIDE, _SIDE), np.uint8)  # Each pixel's topmost item, counted from 1.
        shapes = []  # Each item's pixels, before later items cover any.
        for number, item in enumerate(self.items.images[shown], start=1):
            side = int(rng.integers(24, 37))
            grey = np.asarray(Image.fromarray(item).resize((side, side)))
            top, left = rng.integers(0, _SIDE - side + 1, 2)
            window = np.s_[top : top + side, left : left + side]
            solid = grey > _DARKEST
            pixels[window][solid] = (100 + 0.6 * grey[solid, None]) * rng.uniform(0.6, 1, 3)
            owners[window][solid] = number
            shapes.append(owners == number)
        if not self.boxes:
            return Image.fromarray(pixels), np.array([0, *(1 + classes)], np.uint8)[owners]
        rows = []
        for number, (shape, label) in enumerate(zip(shapes, classes, strict=True), start=1):
            kind = Kind.DIFFICULT if (owners[shape] == number).mean() < 0.5 else Kind.PLAIN
            box = Image.fromarray(shape).getbbox() or (0, 0, 0, 0)
            rows.append((*box, label, kind))
        return Image.fromarray(pixels), Objects.of(rows)

    def stored(self, index: int) -> Stored:
        shown = slice(_ITEMS * index, _ITEMS * (index + 1))
        return Stored(self.items.images[shown].tobytes(), (self.items.labels[shown].tobytes(),))

    def identity(self) -> bytes:
        return b"scenes" + self.items.identity()


def open_scenes(boxes: bool = False) -> dict[str, Scenes]:
    """The sample's `train` and `test` scenes, labelled with `boxes` or else with masks."""
    return {items.split: Scenes(items, boxes) for items in open_sample()}
