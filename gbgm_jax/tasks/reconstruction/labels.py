"""The classes of an MAE's images, which its training does not read and its probe needs."""

import os

import numpy as np

from gbgm_jax.data import DataOptions, Dataset, Source
from gbgm_jax.data.datasets import list_classes
from gbgm_jax.data.sources import class_numbers
from gbgm_jax.errors import InputError, require


def classes_of(dataset: Dataset, options: DataOptions) -> tuple[np.ndarray, np.ndarray]:
    """The class numbers of the training and the evaluation images, read as `options` say."""
    if dataset.class_names:
        return class_numbers(dataset.train), class_numbers(dataset.eval)
    try:
        found = list_classes(options)
    except InputError as error:
        raise InputError(f"a probe needs images in classes: {error}") from error
    known: dict[str, int] = {}
    for source in found.sources.values():
        known |= zip(_files(source), class_numbers(source).tolist(), strict=True)

    def numbers(source: Source) -> np.ndarray:
        files = _files(source)
        for file in files:
            require(file in known, f"a probe needs images in classes, and {file} is in none")
        return np.array([known[file] for file in files])

    return numbers(dataset.train), numbers(dataset.eval)


def _files(source: Source) -> list[str]:
    return [os.path.abspath(str(source.stored(index).image)) for index in range(len(source))]
