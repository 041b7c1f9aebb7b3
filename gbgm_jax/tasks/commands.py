"""What the commands ask of a task, besides training it."""

import abc
import csv
import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from gbgm_jax.data import DataOptions, Source, Splits
from gbgm_jax.data.sources import names_of
from gbgm_jax.files import as_text, write_csv
from gbgm_jax.options import Values
from gbgm_jax.tasks.options import TaskOptions
from gbgm_jax.trees import HostArrays, Variables


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What `predict` was asked for.

    Attributes:
        paths: The image files; at most `--count` of them, if the task takes that flag.
        out: The `--out` flag, if it was given.
        folder: Where to write without it.
        models: This task and any that it is shown `--against`, with their variables, by label.
        readable: Scales a source's deep images as the model's own were, and leaves out
            unreadable ones if the user asked for that.
        statistics: Runs the model over examples, and gives each one's `statistics`. A second
            argument is a function to run in place of the task's own.
        top: The `--top` flag, if it was given.
    """

    paths: Sequence[str]
    out: Path | None
    folder: Path
    models: Mapping[str, tuple["TaskCommands", Variables]]
    readable: Callable[[Source], Source]
    statistics: Callable[..., Iterator[HostArrays]]
    top: int | None = None

    @staticmethod
    def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Prints a `header` and `rows` as CSV."""
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(as_text, row) for row in rows)


def write_columns(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Writes named `columns` of one length as CSV, with an empty cell for NaN."""

    def cell(value: object) -> object:
        if not isinstance(value, np.floating):
            return value
        return "" if np.isnan(value) else f"{value:.6f}"

    rows = ([cell(value) for value in row] for row in zip(*columns.values(), strict=True))
    write_csv(path, list(columns), rows)


class TaskCommands(abc.ABC):
    """A task overrides the defaults that do not suit it.

    Attributes:
        options_class: Declares its section of the config.
        takes: Those of the keys declared `BY_TASK` that it reads.
        ignores: How the other shared keys that it does not read start. Setting one is refused.
        crops: The values of `augment.crop` that it can follow.
        labelled: Whether it reads the data's labels.
        takes_arrays: Whether it can train on labelled images that are in memory.
        reads: The kind of data in `data.layouts.kinds` for which `check` chooses it, if any.
        suggested_config: The bundled config that `check` then names.
        counted: What `check` counts for each class.
        for_hub_weights: Settings for pretrained weights, which come with none of their own.
        report_files: What `write_report` may write.
        predict_flags: Which of `out`, `count`, `against` and `top` its `predict` reads.
        default_methods: What `compare` runs unless told otherwise. They are few, because every
            added comparison widens the intervals.
        own_methods: Further methods for `compare`, as the keys that each sets.
        unmasked: The values of its own keys under which it does not mask.
    """

    options_class: ClassVar[type[TaskOptions]] = TaskOptions
    takes: ClassVar[tuple[str, ...]] = ()
    ignores: ClassVar[tuple[str, ...]] = ()
    crops: ClassVar[tuple[str, ...]] = ("pad", "resized", "none")
    labelled: ClassVar[bool] = True
    takes_arrays: ClassVar[bool] = False
    reads: ClassVar[str] = ""
    suggested_config: ClassVar[str] = ""
    counted: ClassVar[str] = "Images"
    for_hub_weights: ClassVar[Values] = {}
    report_files: ClassVar[tuple[str, ...]] = ("per_image.csv",)
    predict_flags: ClassVar[tuple[str, ...]] = ()
    default_methods: ClassVar[str] = "none,gbgm,random_blocks,cutout,maskanynet"
    own_methods: ClassVar[Mapping[str, Values]] = {}
    unmasked: ClassVar[Values] = {}

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits | None:
        """Finds the task's data.

        Args:
            options: Say where they are.
            class_names: A trained model's classes, or none before training.

        Returns:
            A source for each of `train`, `val` and `test` that exists, and the classes, as a
            pair or as a `Found`. None reads the data as images that are sorted into classes.
        """
        return None

    @staticmethod
    def classes_in(label: Any) -> list[int]:
        """For `check`: the classes that a source's `label` shows, once for each thing `counted`."""
        return [label]

    def further_scores(self, statistics: HostArrays, source: Source) -> dict[str, float]:
        """For `eval`: scores that are too slow for training, with `write_report`'s arguments."""
        return {}

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        """For `eval`: writes tables into `folder`, from the `statistics` of all of `source`."""
        paths = names_of(source)
        write_columns(folder / "per_image.csv", {"path": paths, **statistics})

    @abc.abstractmethod
    def predict(self, job: Prediction) -> None:
        """For `predict`: prints or draws what the model makes of the `job`'s images."""

    def preview_rows(self, inputs: HostArrays, seen: HostArrays) -> HostArrays:
        """For `preview`: the rows of pictures that the network has `seen`, by their labels, with
        any more that show a batch's training `inputs`."""
        return seen

    def preview_captions(self, batch: HostArrays, names: list[str]) -> list[str]:
        """For `preview`: a caption for each example of a `batch`, whose files have `names`."""
        return names

    def require_comparable(self, other: Self) -> None:  # noqa: B027 - most tasks always are
        """Raises an `InputError` if the `other` model would be scored on other inputs."""
