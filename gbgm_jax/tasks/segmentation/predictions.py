"""A segmenter's predictions, as masks and pictures."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.data import Source
from gbgm_jax.data.sources import names_of
from gbgm_jax.files import write_csv
from gbgm_jax.pictures.images import masks_and_overlays, palette, save_image
from gbgm_jax.tasks.segmentation.scores import predicted_labels
from gbgm_jax.trees import HostArrays

_LEGEND = "classes.csv"


def overlay(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A uint8 `image`, tinted with the colours of its `labels`. Ignored pixels are darkened."""
    return image // 2 + palette()[labels] // 2


def write_segmentations(
    folder: Path, class_names: Sequence[str], source: Source, statistics: Iterable[HostArrays]
) -> Iterator[tuple[str, Path, Path]]:
    """Writes each image's palette PNG of class numbers and its overlay, and yields the paths."""
    paths = names_of(source)
    outputs, files = masks_and_overlays(folder, paths)
    legend = ((i, name, "#" + bytes(palette()[i]).hex()) for i, name in enumerate(class_names))
    with outputs.writing(_LEGEND):
        write_csv(folder / _LEGEND, ("value", "class", "colour"), legend)
    for index, windows in itertools.groupby(statistics, lambda row: int(row["index"])):
        image, names = source.read(index)[0], files[index]
        labels = np.zeros(image.size[::-1], np.uint8)
        for window in windows:
            left, top, right, bottom = window["region"]
            labels[top:bottom, left:right] = predicted_labels(window)
        mask = Image.fromarray(labels)
        mask.putpalette(palette().tobytes())
        outs = folder / names[0], folder / names[1]
        with outputs.writing(*names):
            save_image(mask, outs[0])
            save_image(Image.fromarray(overlay(np.asarray(image), labels)), outs[1])
        yield paths[index], *outs
