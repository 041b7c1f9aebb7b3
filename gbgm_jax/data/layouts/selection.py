"""Keeping some of a data set's classes, as for ImageNet-100."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data.dataset import Dataset
from gbgm_jax.data.layouts.words import class_name
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.sources import Renumbered, Source, labels_of
from gbgm_jax.errors import require, require_choice
from gbgm_jax.files import text_lines
from gbgm_jax.streams import Stream


def selects(options: DataOptions, available: int) -> bool:
    """Whether `options` ask for only some classes of a data set that has `available` ones."""
    return bool(options.class_list) or 0 < options.class_limit < available


def with_selected_classes(dataset: Dataset, options: DataOptions) -> Dataset:
    """Returns `dataset` with only the classes that `options` ask for, numbered from 0 again.

    Those are the ones in the file `class_list`, or else a seeded choice of `class_limit`.
    """
    names = list(dataset.class_names)
    if not selects(options, len(names)):
        return dataset
    if options.class_list:
        chosen = _listed(Path(options.class_list).expanduser(), names)
    else:
        order = Stream.CLASSES.generator(options.split_seed).permutation(len(names))
        chosen = sorted(order[: options.class_limit].tolist())
    require(len(chosen) > 1, "data.class_list or data.class_limit must keep two or more classes")
    numbers = np.full(len(names), -1)
    numbers[chosen] = np.arange(len(chosen))

    def kept(source: Source) -> Renumbered:
        indices = np.flatnonzero(np.isin(labels_of(source), chosen))
        require(len(indices), "a split has no image of the selected classes")
        return Renumbered(source, indices, numbers)

    return dataclasses.replace(
        dataset,
        train=kept(dataset.train),
        eval=kept(dataset.eval),
        choice=dataset.choice and kept(dataset.choice),
        class_names=[names[number] for number in chosen],
    )


def _listed(path: Path, names: Sequence[str]) -> list[int]:
    """One name on each line. A description may follow it after a comma, semicolon or tab."""
    numbers = {name: number for number, name in enumerate(names)}
    chosen = set()
    for place, line in enumerate(text_lines(path), start=1):
        text = class_name(line.strip())
        name = text if text in numbers else re.split(r"[,;\t]", text)[0].strip().strip('"')
        if text.strip(",; \t"):
            require_choice(f"class ({path}, line {place})", name, names, "no class has that name")
            chosen.add(numbers[name])
    return sorted(chosen)
