"""Images with boxes, whatever file they were listed in."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode, orientation
from gbgm_jax.data.sources import Source, Subset, digest
from gbgm_jax.errors import InputError, require

FRACTIONS = (1, 1)  # The size on which boxes were drawn, if they run from 0 to 1.


class Kind(enum.IntEnum):
    """A detection on a crowd or a difficult box is neither a hit nor an error."""

    PLAIN = 0
    CROWD = 1
    DIFFICULT = 2


class Objects(NamedTuple):
    boxes: np.ndarray  # [K, 4] float32: left, top, right, bottom, from the image's corner.
    classes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]], where: str = "") -> "Objects":
        """From rows of four corners, a class and a kind."""
        table = np.array(rows, np.float64).reshape(-1, 6)
        boxes = table[:, :4].astype(np.float32)
        require(
            np.isfinite(table).all() and (boxes[:, 2:] >= boxes[:, :2]).all(),
            f"{where} has a box whose width or height is negative or not a number",
        )
        return cls(boxes, *table[:, 4:].T.astype(np.int32))

    @classmethod
    def none(cls) -> "Objects":
        return cls.of([])

    def at(self, indices: np.ndarray) -> "Objects":
        return Objects(*(column[indices] for column in self))


class Annotation(NamedTuple):
    """`size` is the width and height on which the boxes were drawn, if the file says."""

    objects: Objects
    size: tuple[int, int] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class BoxSource:
    names: Sequence[str]
    file: Callable[[int], File]
    annotations: Sequence[Annotation]

    def __len__(self) -> int:
        return len(self.names)

    def name(self, index: int) -> str:
        return self.names[index]

    @property
    def box_counts(self) -> np.ndarray:
        return np.array([len(objects.classes) for objects, _ in self.annotations])

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Objects]:
        """The upright image, with its boxes in its pixels and cut to its edges."""
        file, name = self.file(index)
        image, (objects, size) = decode(file, name), self.annotations[index]
        sides = np.tile(image.size, 2).astype(np.float32)
        boxes = objects.boxes * sides if size == FRACTIONS else objects.boxes
        if size not in (None, FRACTIONS, image.size):
            turn = orientation(*self.file(index)) if size == image.size[::-1] else 1
            require(
                turn > 4,
                f"{name} is {image.width}x{image.height}, but its boxes are for {size}",
            )
            boxes = _upright(boxes, turn, image.size)
        outside = (boxes[:, :2] > sides[:2]) | (boxes[:, 2:] < 0)
        require(not outside.any(), f"{name} has a box that lies outside the image")
        return image, objects._replace(boxes=np.clip(boxes, 0, sides))

    def identity(self) -> bytes:
        return digest(
            self.names, *(column for objects, _ in self.annotations for column in objects)
        )

    def renumbered(self, numbers: np.ndarray) -> "BoxSource":
        annotations = [
            Annotation(objects._replace(classes=numbers[objects.classes].astype(np.int32)), size)
            for objects, size in self.annotations
        ]
        return dataclasses.replace(self, annotations=annotations)


def _upright(boxes: np.ndarray, turn: int, size: tuple[int, int]) -> np.ndarray:
    """From the stored pixels. EXIF's orientations 5 to 8 swap the axes, and then mirror some."""
    boxes = boxes[:, [1, 0, 3, 2]]
    for axis, mirrored in enumerate((turn in (6, 7), turn in (7, 8))):
        if mirrored:
            boxes[:, [axis, axis + 2]] = size[axis] - boxes[:, [axis + 2, axis]]
    return boxes


def box_counts(source: Source) -> np.ndarray:
    """For each image, without reading it. Images that come with no labels have none."""
    if isinstance(source, Subset):
        return box_counts(source.source)[source.indices]
    return np.asarray(getattr(source, "box_counts", np.zeros(len(source), int)))


def with_shared_classes(
    listed: Mapping[str, tuple[BoxSource, Sequence[str]]], of_model: Sequence[str] = ()
) -> tuple[dict[str, BoxSource], Sequence[str]]:
    """Numbers every split's classes by name: as a model that knows them does, or as `train`."""
    own = (listed.get("train") or next(iter(listed.values())))[1]
    names = of_model if of_model and set(own) <= set(of_model) else own
    require(names, "the labels name no class")
    numbers, sources = {name: number for number, name in enumerate(names)}, {}
    for split, (source, split_names) in listed.items():
        sources[split] = source.renumbered(np.array([numbers.get(n, -1) for n in split_names]))
        for index, (objects, _) in enumerate(sources[split].annotations):
            if (objects.classes < 0).any():
                name = split_names[source.annotations[index][0].classes[objects.classes.argmin()]]
                raise InputError(
                    f"the class {name!r} (as in {source.name(index)}) is not a training class"
                )
    return sources, names
