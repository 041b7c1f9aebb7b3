"""Sources: random access to labelled images."""

import dataclasses
import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.bands import PILLOWS_CHANNELS, Bands
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.decode.images import File, band_values, decode
from gbgm_jax.errors import require

SAMPLE_CLASSES = (
    *("top", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "boot"),
)


def digest(names: Sequence[str], *arrays: np.ndarray) -> bytes:
    """The SHA-256 of `names` and of the bytes of `arrays`, for a source's `identity`."""
    total = hashlib.sha256("\0".join(names).encode(errors="surrogateescape"))
    for array in arrays:
        total.update(array.tobytes())
    return total.digest()


class Stored(NamedTuple):
    """What an example is made from. Text is a file's path, and bytes are the content itself."""

    image: str | bytes
    labels: tuple[str | bytes, ...]


def path_or_bytes(file: File) -> str | bytes:
    """A `file` as a part of `Stored`."""
    return file[0].getvalue() if isinstance(file[0], io.BytesIO) else str(file[0])


def as_picture(values: np.ndarray, scaling: Scaling) -> Image.Image | Bands:
    """`[H, W]` or `[H, W, C]` `values` at 8 bits: in RGB if they have one channel or three."""
    values = np.atleast_3d(values)
    channels = values.shape[-1]
    require(
        channels == scaling.bands if scaling.bands else channels in PILLOWS_CHANNELS,
        f"an image has {channels} channels, where the model takes {scaling.bands or '1 or 3'}",
    )
    if values.dtype != np.uint8:
        values = scaling.to_eight_bits(values, None)
    if scaling.bands:
        return Bands(values)
    return Image.fromarray(values[..., 0] if channels == 1 else values).convert("RGB")


def _plain(label: np.ndarray) -> int | np.ndarray:
    return label if label.ndim else int(label)


class Source(Protocol):
    """Random access to examples, numbered from 0. Several threads may read at once."""

    def __len__(self) -> int:
        """The number of examples."""

    def name(self, index: int) -> str:
        """Names an example in a way that does not change when the data set moves.

        Args:
            index: The example's number, from 0 to `len(self) - 1`.

        Returns:
            Its name, which is often its path inside the data set.
        """

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Any]:
        """Decodes an example, or raises an `InputError` that names its file.

        Args:
            index: The example's number, from 0 to `len(self) - 1`.
            at_least: If given, the image may come smaller than it is stored, with sides of this
                many pixels or more. Sources whose labels lie on the pixels ignore it.

        Returns:
            The RGB image, or `Bands`, and its label.
            The task decides the label's type: a class's number, a
            uint8 `[H, W]` map of classes, `Objects` or `Marks`.
        """

    def stored(self, index: int) -> Stored:
        """What example `index` is made from, with nothing decoded. Its content identifies it."""

    def identity(self) -> bytes:
        """Bytes that change when the examples' names, order or listed labels do."""


class Found(NamedTuple):
    """A data set as it is given, before any split is drawn.

    Attributes:
        sources: One for each of `train`, `val` and `test` that exists.
        class_names: The classes, in the order of their numbers.
        layout: What kind of files they were read from, in a few words.
        notes: What was left out, and anything else that the user should know.
        groups: The examples' groups by their names, or nothing. A drawn split keeps each whole.
        unusable: For each split that is there but cannot be scored, the reason.
    """

    sources: Mapping[str, Source]
    class_names: Sequence[str]
    layout: str = ""
    notes: Sequence[str] = ()
    groups: Mapping[str, str] = {}
    unusable: Mapping[str, str] = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """The base of sources that decode image files, and so need a `scaling` for deep ones."""

    scaling: Scaling = dataclasses.field(default_factory=Scaling, kw_only=True)


@dataclasses.dataclass(frozen=True, eq=False)
class NamedSource(Encoded):
    """The base of sources that keep a list of their examples' `names`."""

    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)

    def name(self, index: int) -> str:
        return self.names[index]


@dataclasses.dataclass(frozen=True, eq=False)
class FileSource(Encoded):
    """Image files at `paths`, whose `labels` are `[N]` class numbers or `[N, classes]` flags."""

    root: str
    paths: Sequence[str]  # Relative to `root`, or absolute.
    labels: np.ndarray

    @classmethod
    def unlabelled(cls, paths: Sequence[str], root: str = "") -> "FileSource":
        """The files at `paths` below `root`, each with the label 0."""
        return cls(root, paths, np.zeros(len(paths), np.int32))

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return self.paths[index]

    def read(self, index: int, at_least: int | None = None) -> tuple[Any, Any]:
        path, label = os.path.join(self.root, self.paths[index]), _plain(self.labels[index])
        if self.scaling.bands:
            return as_picture(band_values(path, path, self.scaling.bands), self.scaling), label
        return decode(path, path, at_least, self.scaling), label

    def stored(self, index: int) -> Stored:
        return Stored(os.path.join(self.root, self.paths[index]), (self.labels[index].tobytes(),))

    def identity(self) -> bytes:
        total = hashlib.sha256(self.labels.astype("<i4").tobytes())
        for path in self.paths:
            total.update(os.fsencode(path) + b"\0")
        return total.digest()


@dataclasses.dataclass(frozen=True, eq=False)
class ArraySource(Encoded):
    """`images` that an index gives as arrays, named by `split`. `labels` are as for files."""

    split: str
    images: Any
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return f"{self.split}/{index}"

    def read(self, index: int, at_least: int | None = None) -> tuple[Any, Any]:
        return as_picture(self.images[index], self.scaling), _plain(self.labels[index])

    def stored(self, index: int) -> Stored:
        return Stored(self.images[index].tobytes(), (self.labels[index].tobytes(),))

    def identity(self) -> bytes:
        return self.labels.astype("<i4").tobytes()


@dataclasses.dataclass(frozen=True, eq=False)
class Subset:
    """The examples of `source` at `indices`, in that order."""

    source: Source
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def name(self, index: int) -> str:
        return self.source.name(int(self.indices[index]))

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, Any]:
        return self.source.read(int(self.indices[index]), at_least)

    def stored(self, index: int) -> Stored:
        return self.source.stored(int(self.indices[index]))

    def identity(self) -> bytes:
        return self.source.identity() + self.indices.astype("<i8").tobytes()


@dataclasses.dataclass(frozen=True, eq=False)
class Renumbered(Subset):
    """A subset of classified images, in which each class `c` has become `numbers[c]`."""

    numbers: np.ndarray

    def read(self, index: int, at_least: int | None = None) -> tuple[Image.Image, int]:
        image, label = super().read(index, at_least)
        return image, int(self.numbers[label])


def unwrapped(source: Source) -> tuple[Source, np.ndarray]:
    """The source below any subsets, and the index there of each example of `source`."""
    if not isinstance(source, Subset):
        return source, np.arange(len(source))
    whole, indices = unwrapped(source.source)
    return whole, indices[source.indices]


def scaled(source: Source, scaling: Scaling) -> Source:
    """`source`, with its deep images brought to 8 bits by this `scaling`."""
    if isinstance(source, Subset):
        return dataclasses.replace(source, source=scaled(source.source, scaling))
    if isinstance(source, Encoded) and source.scaling != scaling:
        return dataclasses.replace(source, scaling=scaling)
    return source


def labels_of(source: Source) -> np.ndarray:
    """The `[N]` class numbers of a source of classified images, without decoding any."""
    if isinstance(source, Subset):
        return labels_of(source.source)[source.indices]
    return getattr(source, "labels")  # noqa: B009 - other kinds of source have none


def class_numbers(source: Source) -> np.ndarray:
    """As `labels_of`, but as `read` gives them, after any selection of classes."""
    if not isinstance(source, Subset):
        return labels_of(source)
    labels = class_numbers(source.source)[source.indices]
    return source.numbers[labels] if isinstance(source, Renumbered) else labels


def open_sample() -> tuple[ArraySource, ArraySource]:
    """The bundled subset of Fashion-MNIST: 8,000 training and 1,000 test images of 28 px."""
    file = resources.files("gbgm_jax.data") / "sample" / "fashion_mnist.npz"
    with file.open("rb") as stream, np.load(stream) as arrays:
        train, test = (
            ArraySource(split, arrays[f"{split}_images"], arrays[f"{split}_labels"])
            for split in ("train", "test")
        )
    return train, test


def names_of(source: Source) -> list[str]:
    """The name of each example of `source`."""
    return [source.name(index) for index in range(len(source))]
