"""Labelled file lists, as folders and tables give them, and how they become a data set."""

import dataclasses
import unicodedata
from collections.abc import Sequence

import numpy as np

from gbgm_jax.data.sources import Dataset, FileSource, Source, Subset
from gbgm_jax.errors import InputError, require
from gbgm_jax.streams import Stream

# Each split's other spellings, in lower case. The first evaluation split that exists is used.
SPLIT_NAMES = {
    "train": ("train", "training", "ilsvrc2012_img_train"),
    "val": ("val", "valid", "validation", "dev", "ilsvrc2012_img_val"),
    "test": ("test", "testing"),
}


def split_named(name: str) -> str | None:
    """`train`, `val` or `test` if `name` is a spelling of one, in any case; else None."""
    return next((split for split, names in SPLIT_NAMES.items() if name.lower() in names), None)


def class_name(text: str) -> str:
    """`text` with its accents composed. macOS stores them apart, and other systems do not."""
    return unicodedata.normalize("NFC", text)


@dataclasses.dataclass
class Listing:
    """Files, with one entry for each in every list.

    Attributes:
        paths: The files' paths, absolute or inside the data set.
        classes: Their class names.
        groups: Their groups, or nothing. Files that share a group stay in one split.
    """

    paths: list[str] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)
    groups: list[str] = dataclasses.field(default_factory=list)

    def only(self, class_names: Sequence[str]) -> "Listing":
        """The files whose class is among `class_names`, without their groups."""
        wanted = set(class_names)
        kept = [index for index, name in enumerate(self.classes) if name in wanted]
        return Listing([self.paths[i] for i in kept], [self.classes[i] for i in kept])

    def source(self, root: str, class_names: Sequence[str]) -> FileSource:
        """The files below `root`, each labelled by its class's place in `class_names`."""
        numbers = {name: number for number, name in enumerate(class_names)}
        if unknown := set(self.classes) - numbers.keys():
            name = min(unknown)
            example = self.paths[self.classes.index(name)]
            raise InputError(f"the class {name!r} (as in {example}) is not a training class")
        labels = np.fromiter((numbers[name] for name in self.classes), np.int32, len(self.classes))
        return FileSource(root, self.paths, labels)


@dataclasses.dataclass(frozen=True)
class Splitting:
    """Which split is scored, and how one is drawn where the data have none.

    Attributes:
        eval_split: `val`, `test`, or `holdout` to draw one. Empty means the first that exists.
        fraction: The part of each class that a draw holds out, above 0 and below 1.
        seed: The seed of the draw.
        tuning: Score images held out of the training split, and not the reported ones.
    """

    eval_split: str = ""
    fraction: float = 0.2
    seed: int = 0
    tuning: bool = False

    def choose(self, available: Sequence[str], where: str) -> str | None:
        """The evaluation split among those `available` in `where`, or None to draw one."""
        if self.eval_split == "holdout":
            return None
        if self.eval_split:
            require(self.eval_split in available, f"{where} has no {self.eval_split} split")
            return self.eval_split
        return next((split for split in ("val", "test") if split in available), None)

    def dataset(
        self,
        train: Source,
        evaluation: Source | None,
        class_names: Sequence[str],
        labels: np.ndarray,
        groups: Sequence[str] = (),
    ) -> Dataset:
        """Makes the data set, holding out of `train` whatever is needed.

        Args:
            train: The training split as it is given.
            evaluation: The given evaluation split, or None to draw one.
            class_names: The classes.
            labels: A class number for each training example. A draw takes its part of each.
            groups: A group for each training example, or nothing. A draw keeps each whole.
        """
        if evaluation is not None and not self.tuning:
            return Dataset(train, evaluation, class_names)
        units = np.unique(groups, return_inverse=True)[1] if groups else np.arange(len(labels))
        kept = scored = np.arange(len(labels))
        # Tuning draws from what is left once the reported split has been set aside.
        draws = 2 if evaluation is None and self.tuning else 1
        for _ in range(draws):
            held = self._draw(labels[kept], units[kept])
            kept, scored = kept[~held], kept[held]
        for label in np.setdiff1d(labels, labels[kept]):
            raise InputError(
                f"holding out whole groups leaves no training image of {class_names[label]!r}; "
                "change data.split_seed or add a split column"
            )
        return Dataset(Subset(train, kept), Subset(train, scored), class_names, drawn_split=True)

    def _draw(self, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Marks `fraction` of each class as held out, in whole groups, but never all of a class."""
        _, first_examples, group_of, sizes = np.unique_all(groups)
        group_labels = labels[first_examples]
        shuffled = Stream.SPLIT.generator(self.seed).permutation(len(sizes))
        by_class = shuffled[np.argsort(group_labels[shuffled], kind="stable")]
        class_starts = np.flatnonzero(np.diff(group_labels[by_class])) + 1
        held = np.zeros(len(sizes), bool)
        for members in np.split(by_class, class_starts):
            totals = np.cumsum(sizes[members])
            count = 1 + np.abs(totals - self.fraction * totals[-1]).argmin()
            held[members[: min(count, len(members) - 1)]] = True
        require(held.any(), "too few images or groups to hold any out; add a val split")
        return held[group_of]


def assemble(
    root: str, train: Listing, evaluation: Listing | None, splitting: Splitting
) -> Dataset:
    """The data set of the files below `root`. Without `evaluation`, `splitting` draws a split.

    In every split, classes are numbered in the sorted order of their names in `train`.
    """
    class_names = sorted(set(train.classes))
    require(len(class_names) > 1, f"{root} has one class, {class_names[0]!r}; it needs two or more")
    source = train.source(root, class_names)
    given = evaluation.source(root, class_names) if evaluation else None
    return splitting.dataset(source, given, class_names, source.labels, train.groups)
