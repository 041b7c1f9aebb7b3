"""A segmenter's predictions, as masks and pictures."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.data import Source
from gbgm_jax.files import claim_folder, write_csv
from gbgm_jax.pictures.images import output_stems, palette, save_image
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
    claim_folder(folder, "predict", ("masks", "overlays", _LEGEND))
    legend = ((i, name, "#" + bytes(palette()[i]).hex()) for i, name in enumerate(class_names))
    write_csv(folder / _LEGEND, ("value", "class", "colour"), legend)
    paths = [source.name(index) for index in range(len(source))]
    for index, (stem, row) in enumerate(zip(output_stems(paths), statistics, strict=False)):
        image = source.read(index)[0]
        labels = predicted_labels(row, image.size)
        mask = Image.fromarray(labels)
        mask.putpalette(palette().tobytes())
        outs = folder / "masks" / f"{stem}.png", folder / "overlays" / f"{stem}.jpg"
        save_image(mask, outs[0])
        save_image(Image.fromarray(overlay(np.asarray(image), labels)), outs[1])
        yield paths[index], *outs
