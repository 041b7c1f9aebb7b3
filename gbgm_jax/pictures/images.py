"""What a segmenter and an MAE predict, as files and pictures."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image

from gbgm_jax.data import Source
from gbgm_jax.data.layouts.label_maps import IGNORED
from gbgm_jax.files import claim_folder, write_atomically, write_csv
from gbgm_jax.pictures.figures import picture_table
from gbgm_jax.tasks import Segmentation
from gbgm_jax.tasks.reconstruction.task import psnr
from gbgm_jax.trees import Batch

_LEGEND = "classes.csv"


def _palette() -> np.ndarray:
    """Twenty distinct colours, dark ones first, then arbitrary ones. Ignored pixels are black."""
    colours = np.random.default_rng(0).integers(40, 256, (256, 3), np.uint8)
    colours[:20] = colormaps["tab20"](np.r_[0:20:2, 1:20:2], bytes=True)[:, :3]
    colours[IGNORED] = 0
    return colours


PALETTE = _palette()


def overlay(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return image // 2 + PALETTE[labels] // 2


def write_segmentations(
    folder: Path, task: Segmentation, source: Source, statistics: Iterable[Batch]
) -> Iterator[tuple[str, Path, Path]]:
    """Writes each image's palette PNG of class numbers and its overlay, and yields the paths."""
    claim_folder(folder, "predict", ("masks", "overlays", _LEGEND))
    legend = ((i, name, "#" + bytes(PALETTE[i]).hex()) for i, name in enumerate(task.class_names))
    write_csv(folder / _LEGEND, ("value", "class", "colour"), legend)
    paths = [source.name(index) for index in range(len(source))]
    for index, (stem, row) in enumerate(zip(output_stems(paths), statistics, strict=False)):
        image = source.read(index)[0]
        labels = task.predicted_labels(row, image.size)
        mask = Image.fromarray(labels)
        mask.putpalette(PALETTE.tobytes())
        outs = folder / "masks" / f"{stem}.png", folder / "overlays" / f"{stem}.jpg"
        save_image(mask, outs[0])
        save_image(Image.fromarray(overlay(np.asarray(image), labels)), outs[1])
        yield paths[index], *outs


def output_stems(paths: Sequence[str]) -> list[str]:
    """Below the folder that they share. Two that differ only in their endings keep them."""
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    names = [os.path.relpath(path, root) for path in paths]
    stems = [os.path.splitext(name)[0] for name in names]
    uses = Counter(stem.lower() for stem in stems)
    return [s if uses[s.lower()] == 1 else name for s, name in zip(stems, names, strict=True)]


def save_image(image: Image.Image, path: Path) -> None:
    buffer = io.BytesIO()
    image.save(buffer, Image.registered_extensions()[path.suffix], quality=90)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue())


def reconstruction_figure(
    images: np.ndarray, names: Sequence[str], results: Mapping[str, Batch]
) -> Figure:
    """GBGM's Figure 5: the images, what the models saw, and each model's reconstructions."""
    keep = next(iter(results.values()))["keep"]
    rows = {"image": list(images), "visible": list(np.where(keep[..., None], images, 128))}
    captions = {"image": list(names)}
    for label, result in results.items():
        rows[label] = list(result["model"])
        scores = psnr(images / 255, result["model"] / 255, ~keep)
        captions[label] = [f"{score:.1f} dB" for score in scores.tolist()]
    return picture_table(rows, captions)
