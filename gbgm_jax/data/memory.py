"""Data that a program already holds: arrays, and anything with a length and an index."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import to_srgb
from gbgm_jax.data.layouts.words import split_named
from gbgm_jax.data.sources import ArraySource, Found
from gbgm_jax.errors import InputError, require
from gbgm_jax.masks.checks import require_channels_last
from gbgm_jax.progress import progress_bar

MEMORY = "memory"  # The `data.source` of a run on such data.
_IMAGE_KEYS = ("image", "img", "images", "pixel_values")
_LABEL_KEYS = ("label", "labels", "fine_label", "target", "class")
_MOST_CLASSES = 100_000
_LAYOUT = "images must be [N, height, width] or [N, height, width, channels]"

Data = Any  # `InMemory`, a data set with a length and an index, or such sets by split.


class InMemory(NamedTuple):
    """What was `found`, the images' `channels`, and their height and width if all have the same."""

    found: Found
    channels: int
    sides: tuple[int, ...]


class _Split(NamedTuple):
    images: Any
    labels: np.ndarray
    shapes: set[tuple[int, ...]]  # Each height, width and channels that occurs.


def from_arrays(
    images: Any,
    labels: Any,
    *,
    val: tuple[Any, Any] | None = None,
    test: tuple[Any, Any] | None = None,
    class_names: Sequence[str] = (),
    groups: Sequence[Any] = (),
) -> InMemory:
    """Makes a data set of arrays, without copying them.

    Args:
        images: `[N, H, W]` or `[N, H, W, C]`, or a list of images of several sizes. Values that are
            not uint8 are brought to 8 bits by one range for the whole set.
        labels: `[N]` class numbers from 0, or names. Under the multilabel task, `[N, classes]`
            zeros and ones.
        val: The images and labels to score on. Without them or `test`, a part is held out.
        test: Further images and labels, which `data.eval_split` can choose.
        class_names: The name of each class number.
        groups: A group for each of `images`, such as a patient. A held-out part keeps each whole.

    Returns:
        What `train` and `compare` take as `data`.
    """
    given = {"train": (images, labels), "val": val, "test": test}
    splits = {}
    for split, pair in given.items():
        if pair is not None:
            require(
                isinstance(pair, tuple | list) and len(pair) == 2,
                f"{split} must be (images, labels)",
            )
            arrays = as_images(pair[0])
            shapes = {
                _shape(image) for image in (arrays if isinstance(arrays, list) else arrays[:1])
            }
            splits[split] = _Split(arrays, np.asarray(pair[1]), shapes)
    count = len(splits["train"].images)
    require(len(groups) in (0, count), f"there are {count:,} images, but {len(groups):,} groups")
    named = {f"train/{index}": str(group) for index, group in enumerate(np.asarray(groups))}
    return _joined(splits, class_names, "arrays", named)


def as_images(images: Any) -> np.ndarray | list[np.ndarray]:
    """A batch or a list of `images` as NumPy arrays. It refuses any whose channels are not last."""
    if isinstance(images, list | tuple):
        arrays: np.ndarray | list[np.ndarray] = list(map(_as_image, images))
    else:
        arrays = np.asarray(images)
        require(arrays.ndim in (3, 4), f"{_LAYOUT}, not {arrays.shape}")
        is_one = arrays.ndim == 3 and arrays.shape[-1] in (1, 3, 4)
        require(not is_one, f"{_LAYOUT}; for one image of {arrays.shape}, pass [image]")
        if len(arrays):
            _as_image(arrays[0])
    require(len(arrays), "there are no images")
    return arrays


def _as_image(image: Any) -> np.ndarray:
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image if image.mode == "L" else to_srgb(image)
    array = np.asarray(image)
    is_image = array.dtype.kind in "buif" and array.ndim in (2, 3)
    require(
        is_image,
        f"an image must be numbers with two or three axes, not {array.dtype} {array.shape}",
    )
    require_channels_last(_shape(array))
    return array


def _shape(image: np.ndarray) -> tuple[int, ...]:
    return (*image.shape, 1)[:3]


@dataclasses.dataclass(frozen=True, eq=False)
class _Items:
    """The images of a data set's `items`, which it may decode only when they are asked for."""

    items: Any

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.pair(index)[0]

    def pair(self, index: int) -> tuple[np.ndarray, Any]:
        item = self.items[index]
        if isinstance(item, Mapping):
            item = _field(item, _IMAGE_KEYS, "image"), _field(item, _LABEL_KEYS, "label")
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        require(is_pair, "each item of a data set must be (image, label), or a dict of those")
        image, label = item
        if hasattr(image, "permute") and image.ndim == 3:  # PyTorch has the channels first.
            image = image.permute(1, 2, 0)
        return _as_image(image), np.asarray(label)


def _field(item: Mapping[str, Any], keys: Sequence[str], role: str) -> Any:
    present = [key for key in keys if key in item]
    require(len(present) == 1, f"items with the keys {', '.join(item)} need one called {role!r}")
    return item[present[0]]


def _read(items: Any, split: str) -> _Split:
    """Reads every item once, for its label and its shape."""
    indexable = hasattr(items, "__len__") and hasattr(items, "__getitem__")
    is_arrays = isinstance(items, np.ndarray | str) or (
        isinstance(items, tuple) and len(items) == 2
    )
    require(
        indexable and not is_arrays,
        "data must have a length and an index; for arrays, pass data.from_arrays(images, labels)",
    )
    images, labels, shapes = _Items(items), [], set()
    require(len(images), f"the {split} split is empty")
    for index in progress_bar(f"reading {split}", iterable=range(len(images)), leave=False):
        image, label = images.pair(index)
        if index < 16:
            require(
                np.array_equal(image, images[index], equal_nan=True),
                "the data set gives other pixels each time; leave out its random transforms, "
                "since the config augments the images",
            )
        labels.append(label)
        shapes.add(_shape(image))
    require(len({label.shape for label in labels}) == 1, "the items' labels differ in length")
    return _Split(images, np.stack(labels), shapes)


def _names_of(items: Any) -> Sequence[str]:
    """Where Hugging Face's and torchvision's data sets keep them."""
    features = getattr(items, "features", None) or {}
    names = (getattr(features[key], "names", ()) for key in _LABEL_KEYS if key in features)
    renumbered = getattr(items, "target_transform", None)
    return next(names, ()) or (() if renumbered else getattr(items, "classes", ()))


def in_memory(data: Data) -> InMemory:
    """Reads what `train` or `compare` was given as `data`."""
    if isinstance(data, InMemory):
        return data
    by_split = {}
    for name, items in data.items() if isinstance(data, Mapping) else [("train", data)]:
        split = split_named(str(name))
        require(split, f"the split {name!r} is not train, val or test")
        require(split not in by_split, f"two of the data's splits are {split}")
        by_split[str(split)] = items
    require("train" in by_split, "the data have no train split")
    splits = {split: _read(items, split) for split, items in by_split.items()}
    return _joined(splits, _names_of(by_split["train"]), "items", {})


def _joined(
    splits: Mapping[str, _Split], names: Sequence[str], layout: str, groups: Mapping[str, str]
) -> InMemory:
    class_names, sources, unusable = _class_names(splits["train"].labels, names), {}, {}
    for split, (images, labels, _) in splits.items():
        counts = f"{split} has {len(images):,} images, but labels of shape {labels.shape}"
        require(labels.shape[:1] == (len(images),), counts)
        try:
            sources[split] = ArraySource(split, images, _numbered(labels, class_names))
        except InputError as error:
            require(split != "train", str(error))
            unusable[split] = str(error)
    shapes = set().union(*(split.shapes for split in splits.values()))
    channels, sides = {shape[2] for shape in shapes}, {shape[:2] for shape in shapes}
    require(
        len(channels) == 1 or channels == {1, 3}, f"the images have {sorted(channels)} channels"
    )
    found = Found(sources, class_names, layout, groups=groups, unusable=unusable)
    return InMemory(found, max(channels), sides.pop() if len(sides) == 1 else ())


def _class_names(labels: np.ndarray, given: Sequence[str]) -> list[str]:
    names = list(map(str, given))
    if not names and labels.ndim == 2 and labels.shape[1] > 1:
        names = list(map(str, range(labels.shape[1])))
    elif not names and labels.dtype.kind in "OSU":
        names = sorted(set(labels.astype(str).ravel().tolist()))
    elif not names:
        last = np.nan_to_num(labels.astype(float)).max(initial=0)
        require(last < _MOST_CLASSES, f"the label {last:g} is too high; number the classes from 0")
        names = list(map(str, range(int(last) + 1)))
    require(
        len(set(names)) == len(names) > 1, "there must be two or more classes, with distinct names"
    )
    return names


def _numbered(labels: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """`[N]` class numbers, or `[N, classes]` zeros and ones where an image has none or several."""
    count = len(class_names)
    if labels.ndim > 1 and labels.shape[1:] != (1,):
        fits = labels.shape[1:] == (count,) and np.isin(labels, (0, 1)).all()
        require(fits, f"labels of shape {labels.shape} must be zeros and ones for {count} classes")
        return labels.argmax(1).astype(np.int32) if (labels.sum(1) == 1).all() else np.uint8(labels)
    labels = labels.ravel()
    if labels.dtype.kind in "OSU":
        numbers = {name: number for number, name in enumerate(class_names)}
        for name in sorted(set(labels.astype(str).tolist()) - numbers.keys()):
            raise InputError(f"the label {name!r} is not a training class")
        return np.array([numbers[name] for name in labels.astype(str).tolist()], np.int32)
    for label in labels[~np.isin(labels, np.arange(count))]:
        raise InputError(f"the label {label} is not a class number from 0 to {count - 1}")
    return labels.astype(np.int32)
