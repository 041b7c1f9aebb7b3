"""Images with boxes, whatever file they were listed in."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, decode, orientation
from gbgm_jax.data.layouts.words import spelling
from gbgm_jax.data.sources import (
    NamedSource,
    Source,
    Stored,
    Subset,
    digest,
    path_or_bytes,
    unwrapped,
)
from gbgm_jax.errors import InputError, require

FRACTIONS = (1, 1)  # The `size` of an annotation whose boxes run from 0 to 1.


class Kind(enum.IntEnum):
    """How a box is scored. A detection on a crowd or a difficult box is not a hit or an error."""

    PLAIN = 0
    CROWD = 1
    DIFFICULT = 2


class Objects(NamedTuple):
    """The `K` objects in one image.

    Attributes:
        boxes: float32 `[K, 4]`: left, top, right and bottom, from the image's top left corner.
        classes: int32 `[K]` class numbers.
        kinds: int32 `[K]` values of `Kind`.
    """

    boxes: np.ndarray
    classes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]] | np.ndarray, where: str = "") -> "Objects":
        """Makes them from `rows` of four edges, a class and a kind. An error names `where`."""
        table = np.array(rows, np.float64).reshape(-1, 6)
        boxes = table[:, :4].astype(np.float32)
        require(
            np.isfinite(table).all() and (boxes[:, 2:] >= boxes[:, :2]).all(),
            f"{where} has a box whose width or height is negative or not a number",
        )
        classes, kinds = table[:, 4:].T.astype(np.int32)
        return cls(boxes, classes, kinds)

    @classmethod
    def none(cls) -> "Objects":
        """Those of an image with no objects."""
        return cls.of([])

    def at(self, indices: np.ndarray) -> "Objects":
        """The objects that `indices`, which are numbers or a boolean mask, pick out."""
        return Objects(*(column[indices] for column in self))


class Annotation(NamedTuple):
    """An image's `objects`, and the width and height that they were drawn on, if known."""

    objects: Objects
    size: tuple[int, int] | None = None


class CocoEntry(NamedTuple):
    """An image's `id` in a COCO file, and the `areas` that the file gives its objects."""

    id: int | str
    areas: Sequence[float]


@dataclasses.dataclass(frozen=True, eq=False)
class BoxSource(NamedSource):
    """Images with `Objects`. Image `i` has `names[i]`, `file(i)` and `annotations[i]`.

    Those from a COCO file also have `entries[i]`, and the file's `category_ids` by name.
    """

    file: Callable[[int], File]
    annotations: Sequence[Annotation]
    entries: Sequence[CocoEntry] = ()
    category_ids: Mapping[str, int | str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_files(
        cls, names: Sequence[str], paths: Sequence[str], annotations: Sequence[Annotation]
    ) -> "BoxSource":
        """The images at `paths`, with these `names` and `annotations`."""
        return cls(names, lambda index: (paths[index], paths[index]), annotations)

    @property
    def box_counts(self) -> np.ndarray:
        return np.array([len(objects.classes) for objects, _ in self.annotations])

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Objects]:
        """The upright image, with its boxes in its pixels and cut to its edges."""
        file, name = self.file(index)
        image = decode(file, name, scaling=self.scaling)
        objects, size = self.annotations[index]
        sides = np.tile(image.size, 2).astype(np.float32)
        boxes = objects.boxes * sides if size == FRACTIONS else objects.boxes
        if size not in (None, FRACTIONS, image.size):
            # Some tools draw boxes on the stored pixels of a photo that lies on its side.
            turn = orientation(*self.file(index)) if size == image.size[::-1] else 1
            require(
                turn > 4, f"{name} is {image.width}x{image.height}, but its boxes are for {size}"
            )
            boxes = _upright(boxes, turn, image.size)
        outside = (boxes[:, :2] > sides[:2]) | (boxes[:, 2:] < 0)
        require(not outside.any(), f"{name} has a box that lies outside the image")
        return image, objects._replace(boxes=np.clip(boxes, 0, sides))

    def stored(self, index: int) -> Stored:
        objects, size = self.annotations[index]
        labels = (*(column.tobytes() for column in objects), repr(size).encode())
        return Stored(path_or_bytes(self.file(index)), labels)

    def identity(self) -> bytes:
        columns = [column for objects, _ in self.annotations for column in objects]
        return digest(self.names, *columns)

    def renumbered(self, numbers: np.ndarray) -> "BoxSource":
        """A copy in which each class `c` has become `numbers[c]`."""
        annotations = [
            Annotation(objects._replace(classes=numbers[objects.classes].astype(np.int32)), size)
            for objects, size in self.annotations
        ]
        return dataclasses.replace(self, annotations=annotations)


def _upright(boxes: np.ndarray, turn: int, size: tuple[int, int]) -> np.ndarray:
    """Moves boxes from the stored pixels to the upright image, whose `size` this is.

    EXIF's orientations 5 to 8 swap the axes, and then mirror some.
    """
    boxes = boxes[:, [1, 0, 3, 2]]
    for axis, mirrored in enumerate((turn in (6, 7), turn in (7, 8))):
        if mirrored:
            boxes[:, [axis, axis + 2]] = size[axis] - boxes[:, [axis + 2, axis]]
    return boxes


def box_counts(source: Source) -> np.ndarray:
    """The number of boxes in each image, without reading it. An unlabelled image has none."""
    if isinstance(source, Subset):
        return box_counts(source.source)[source.indices]
    return np.asarray(getattr(source, "box_counts", np.zeros(len(source), int)))


def coco_details(source: Source) -> tuple[list[CocoEntry], Mapping[str, int | str]]:
    """Each image's entry and the categories' ids; nothing unless `source` is from a COCO file."""
    whole, indices = unwrapped(source)
    if not (isinstance(whole, BoxSource) and whole.entries):
        return [], {}
    return [whole.entries[index] for index in indices], whole.category_ids


def require_one_spelling(files: Mapping[str, str]) -> None:
    """Refuses labels such as `Cat` and `cat`. `files` has a file that holds each label."""
    spellings: dict[str, str] = {}
    for name, file in files.items():
        first = spellings.setdefault(spelling(name), name) if len(name) > 1 else name
        require(first == name, f"{file} has {name!r}, but {files[first]} writes it {first!r}")


def with_shared_classes(
    listed: Mapping[str, tuple[BoxSource, Sequence[str]]], of_model: Sequence[str] = ()
) -> tuple[dict[str, BoxSource], Sequence[str]]:
    """Gives each class the same number in every split, matching them by name.

    Args:
        listed: Each split's source, with the class names that its numbers stand for.
        of_model: A trained model's classes. They set the order if they include all of the
            training split's; otherwise that split does.

    Returns:
        The renumbered sources by split, and the classes.
    """
    _, own = listed.get("train") or next(iter(listed.values()))
    names = of_model if of_model and set(own) <= set(of_model) else own
    require(names, "the labels name no class")
    numbers = {name: number for number, name in enumerate(names)}
    sources = {}
    for split, (source, split_names) in listed.items():
        shared = np.array([numbers.get(name, -1) for name in split_names], int)
        for image, (objects, _) in zip(source.names, source.annotations, strict=True):
            if len(unknown := objects.classes[shared[objects.classes] < 0]):
                name = split_names[unknown[0]]
                raise InputError(f"the class {name!r} (as in {image}) is not a training class")
        sources[split] = source.renumbered(shared)
    return sources, names
