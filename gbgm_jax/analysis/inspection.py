"""Reads a whole data set before training, and reports what is in it and what is wrong with it."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.errors import InputError
from gbgm_jax.extras import MissingExtraError
from gbgm_jax.tasks import ImageTask

_MOST_LISTED = 20


@dataclasses.dataclass(frozen=True, slots=True)
class _Seen:
    split: str
    name: str
    labels: tuple[int, ...]  # Its class, or the classes that it shows.
    size: tuple[int, int]
    digest: bytes  # Of the pixels, so that a copy in another format or with other tags matches.


@dataclasses.dataclass(frozen=True)
class Inspection:
    """Each duplicate is the names of images with the same pixels."""

    counts: dict[str, tuple[int, int]]  # For training and for evaluation, by class.
    counted: str
    totals: tuple[int, int]
    sizes: np.ndarray  # [N, 2]: width and height.
    unreadable: list[str]
    across_splits: list[list[str]]
    across_classes: list[list[str]]
    repeats: int
    drawn_split: bool

    def report(self, everything: bool = False) -> str:
        """As text. Long lists are cut short, unless `everything` is asked for."""
        most = None if everything else _MOST_LISTED
        train, held = self.totals
        origin = "held out of the same folders" if self.drawn_split else "evaluation"
        width = max(map(len, self.counts), default=0)
        by_class = [f"{name:<{width}}  {a:>7,}  {b:>7,}" for name, (a, b) in self.counts.items()]
        unscored = [name for name, (_, count) in self.counts.items() if not count]
        classes = f"{len(self.counts):,} classes; " if self.counts else ""
        lines = [
            f"{classes}{train:,} training images, {held:,} {origin}",
            *_section(f"{self.counted} by class (training, evaluation)", by_class, most),
            *self._size_lines(),
            *_section("Classes with no evaluation image", unscored, most),
            *_section("Unreadable", self.unreadable, most),
            *_section("In both splits", map(" = ".join, self.across_splits), most),
            *_section("In more than one class", map(" = ".join, self.across_classes), most),
            "",
            f"{len(self.unreadable):,} unreadable, {len(self.across_splits):,} in both splits, "
            f"{len(self.across_classes):,} in more than one class, {self.repeats:,} repeats in all",
        ]
        return "\n".join(lines)

    def _size_lines(self) -> Iterator[str]:
        if len(self.sizes):
            yield "\nSizes in pixels (smallest, median, largest)"
            for name, sides in zip(("width ", "height"), self.sizes.T, strict=True):
                yield f"  {name}  {sides.min()}, {np.median(sides):.0f}, {sides.max()}"


def _section(title: str, items: Iterable[str], most: int | None) -> list[str]:
    lines = list(items)
    if most is not None and len(lines) > most:
        lines[most:] = [f"and {len(lines) - most:,} more; --all lists them"]
    return [f"\n{title}", *(f"  {line}" for line in lines)] if lines else []


def _look(task: type[ImageTask], split: str, source: Source, index: int) -> _Seen | str:
    try:
        image, label = source.read(index)
    except MissingExtraError:
        raise
    except InputError as error:
        return str(error)
    digest = hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()
    return _Seen(split, source.name(index), tuple(task.classes_in(label)), image.size, digest)


def inspect_dataset(dataset: Dataset, task: type[ImageTask], workers: int | None) -> Inspection:
    """Reads every image of `dataset` on `workers` threads, with the labels of this `task`."""
    train, total = len(dataset.train), len(dataset.train) + len(dataset.eval)

    def look(index: int) -> _Seen | str:
        if index < train:
            return _look(task, "train", dataset.train, index)
        return _look(task, "eval", dataset.eval, index - train)

    results = list(with_progress("checking", look, range(total), workers, unit="img"))
    seen = [result for result in results if isinstance(result, _Seen)]
    tally = collections.Counter((label, image.split) for image in seen for label in image.labels)
    in_train = sum(image.split == "train" for image in seen)
    copies = collections.defaultdict(list)
    for image in seen:
        copies[image.digest].append(image)
    return Inspection(
        counts={
            n: (tally[i, "train"], tally[i, "eval"]) for i, n in enumerate(dataset.class_names)
        },
        counted=task.counted,
        totals=(in_train, len(seen) - in_train),
        sizes=np.array([image.size for image in seen]),
        unreadable=[result for result in results if isinstance(result, str)],
        across_splits=_differing(copies.values(), "split"),
        across_classes=_differing(copies.values(), "labels"),
        repeats=len(seen) - len(copies),
        drawn_split=dataset.drawn_split,
    )


def _differing(groups: Iterable[Sequence[_Seen]], field: str) -> list[list[str]]:
    return [
        [image.name for image in group]
        for group in groups
        if len({getattr(image, field) for image in group}) > 1
    ]
