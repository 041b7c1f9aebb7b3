"""Sources: random access to labelled images."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from importlib import resources
from typing import Any, Protocol

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import decode

SAMPLE_CLASSES = (
    *("top", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "boot"),
)


def digest(names: Sequence[str], *arrays: np.ndarray) -> bytes:
    total = hashlib.sha256("\0".join(names).encode(errors="surrogateescape"))
    for array in arrays:
        total.update(array.tobytes())
    return total.digest()


class Source(Protocol):
    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """What identifies the example, wherever the data set is stored."""

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Any]:
        """The RGB image and its label, in the task's form. For `at_least`, see `decode`."""

    def identity(self) -> bytes:
        """Changes when the examples' names, order or labels do."""


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """`drawn_split` says that `eval` was held out of the training images, not given."""

    train: Source
    eval: Source
    class_names: Sequence[str]
    drawn_split: bool = False
    skipped: Sequence[str] = ()

    @functools.cached_property
    def fingerprint(self) -> str:
        parts = (self.train.identity(), self.eval.identity(), repr(list(self.class_names)).encode())
        return hashlib.sha256(b"\0".join(parts)).hexdigest()


@dataclasses.dataclass(frozen=True, eq=False)
class FileSource:
    root: str
    paths: Sequence[str]  # Relative to `root`, or absolute.
    labels: np.ndarray

    @classmethod
    def unlabelled(cls, paths: Sequence[str], root: str = "") -> "FileSource":
        return cls(root, paths, np.zeros(len(paths), np.int32))

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return self.paths[index]

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, int]:
        path = os.path.join(self.root, self.paths[index])
        return decode(path, path, at_least), int(self.labels[index])

    def identity(self) -> bytes:
        total = hashlib.sha256(self.labels.astype("<i4").tobytes())
        for path in self.paths:
            total.update(os.fsencode(path) + b"\0")
        return total.digest()


@dataclasses.dataclass(frozen=True, eq=False)
class ArraySource:
    split: str
    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return f"{self.split}/{index}"

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, int]:
        return Image.fromarray(self.images[index]).convert("RGB"), int(self.labels[index])

    def identity(self) -> bytes:
        return self.labels.astype("<i4").tobytes()


@dataclasses.dataclass(frozen=True, eq=False)
class Subset:
    source: Source
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def name(self, index: int) -> str:
        return self.source.name(int(self.indices[index]))

    @property
    def labels(self) -> np.ndarray:
        return getattr(self.source, "labels")[self.indices]  # noqa: B009 - not every source has them

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Any]:
        return self.source.read(int(self.indices[index]), at_least)

    def identity(self) -> bytes:
        return self.source.identity() + self.indices.astype("<i8").tobytes()


def open_sample() -> tuple[ArraySource, ArraySource]:
    """The bundled subset of Fashion-MNIST: 8,000 training and 1,000 test images of 28 px."""
    file = resources.files("gbgm_jax.data") / "sample" / "fashion_mnist.npz"
    with file.open("rb") as stream, np.load(stream) as arrays:
        train, test = (
            ArraySource(split, arrays[f"{split}_images"], arrays[f"{split}_labels"])
            for split in ("train", "test")
        )
    return train, test
