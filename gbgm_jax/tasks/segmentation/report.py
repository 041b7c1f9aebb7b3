"""What `eval` writes for a segmenter."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.data import Source
from gbgm_jax.pictures import confusion, worst
from gbgm_jax.pictures.images import palette
from gbgm_jax.tasks.commands import write_columns
from gbgm_jax.tasks.segmentation import scores
from gbgm_jax.tasks.segmentation.predictions import overlay
from gbgm_jax.trees import HostArrays

_BY_CLASS = "per_class.csv"
FILES = (_BY_CLASS, *confusion.FILES, worst.FILE)
_DRAWN_SIDE = 480


def write_report(
    folder: Path, results: HostArrays, source: Source, class_names: Sequence[str]
) -> None:
    """Writes `FILES` into `folder`, from the `results` on all of `source`."""
    correct, true, iou = scores.class_totals(results)
    columns = {"pixels": true, "correct": correct, "iou": iou}
    write_columns(folder / _BY_CLASS, {"class": class_names, **columns})
    rows, cols = np.divmod(results["pairs"], len(class_names))
    confusion.write_confusion(folder, rows, cols, class_names, results["pair_counts"])

    images = scores.per_image(results)
    labelled = images["true"].sum(1)
    wrong = (labelled - images["correct"].sum(1)) / np.maximum(labelled, 1)
    chosen = worst.worst_first(wrong)
    pairs = [_drawn(results, source, index, wrong[index]) for index in chosen]
    shown = (images["true"] + images["predicted"])[chosen].sum(0)
    largest_first = np.argsort(-shown, kind="stable")[: np.count_nonzero(shown)]
    worst.draw_worst(folder, pairs, {class_names[n]: palette()[n] for n in largest_first})


def _drawn(results: HostArrays, source: Source, index: int, wrong: float) -> worst.Pair:
    photo, labels = source.read(index)
    size = [max(1, side * _DRAWN_SIDE // max(photo.size)) for side in photo.size]
    pixels = np.asarray(photo.resize(size))

    def tinted(classes: np.ndarray) -> np.ndarray:
        resized = Image.fromarray(classes).resize(size, Image.Resampling.NEAREST)
        return overlay(pixels, np.asarray(resized))

    predicted = results["sketch"][results["index"] == index].max(0)
    return worst.Pair(source.name(index), tinted(labels), tinted(predicted), f"{wrong:.0%} wrong")
