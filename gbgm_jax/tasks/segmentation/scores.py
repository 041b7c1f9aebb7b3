"""mIoU at each mask's own size, on the host."""

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.label_maps import IGNORED
from gbgm_jax.tasks.task import share
from gbgm_jax.trees import HostArrays

SKETCH_SIDE = 160  # Predictions are kept at this size, for pictures.
_MOST_PAIRS = 1024  # Of a true and a predicted class in one example. Only the rarest can be lost.
_COUNTS = ("correct", "true", "predicted")


def predicted_labels(statistics: HostArrays) -> np.ndarray:
    """One example's classes at each pixel of its `region`, from bilinear logits."""
    left, top, right, bottom = statistics["region"].tolist()
    size = right - left, bottom - top
    box = tuple(np.minimum(statistics["box"], statistics["logits"].shape[1]).tolist())
    labels = np.zeros(size[::-1], np.uint8)
    best = np.full(size[::-1], -np.inf, np.float32)
    for number in np.flatnonzero(statistics["contenders"]):
        plane = Image.fromarray(statistics["logits"][number])
        logits = np.asarray(plane.resize(size, Image.Resampling.BILINEAR, box))
        labels[logits > best] = number
        np.maximum(best, logits, out=best)
    return labels


def results_of(statistics: HostArrays, labels: np.ndarray, num_classes: int) -> HostArrays:
    """What is kept of one example, whose whole image has these `labels`.

    Returns:
        Its `pixel_counts`. For reports, the `pairs` of classes that it has most of, as
        `true * num_classes + predicted`, with their `pair_counts`; and its part of the `sketch` of
        its image, which is 0 elsewhere.
    """
    left, top, right, bottom = statistics["region"].tolist()
    true, predicted = labels[top:bottom, left:right], predicted_labels(statistics)
    codes = (true.astype(np.int32) * num_classes + predicted)[true != IGNORED]
    counts = np.bincount(codes, minlength=num_classes**2).astype(np.int32)
    pairs = np.argsort(-counts, kind="stable")[:_MOST_PAIRS].astype(np.int32)

    rows, cols = ((np.arange(SKETCH_SIDE) + 0.5) * n // SKETCH_SIDE for n in labels.shape)
    down, across = (rows >= top) & (rows < bottom), (cols >= left) & (cols < right)
    sketch = np.zeros((SKETCH_SIDE, SKETCH_SIDE), np.uint8)
    own = np.ix_(rows[down].astype(int) - top, cols[across].astype(int) - left)
    sketch[np.ix_(down, across)] = predicted[own]
    return pixel_counts(true, predicted, num_classes) | {
        "finite": np.array(np.isfinite(statistics["logits"]).all()),
        "index": statistics["index"],
        "pairs": pairs,
        "pair_counts": counts[pairs],
        "sketch": sketch,
    }


def per_image(results: HostArrays) -> HostArrays:
    """Adds up the `results` of each image's windows."""
    starts = np.flatnonzero(np.diff(results["index"], prepend=-1))
    sums = {key: np.add.reduceat(results[key], starts, dtype=np.int32) for key in _COUNTS}
    return sums | {"finite": np.logical_and.reduceat(results["finite"], starts)}


def pixel_counts(labels: np.ndarray, predicted: np.ndarray, num_classes: int) -> HostArrays:
    """The diagonal and margins of a confusion matrix, which add up over images as it does."""
    counted = labels != IGNORED
    labels, predicted = labels[counted], predicted[counted]
    parts = {"correct": labels[labels == predicted], "true": labels, "predicted": predicted}
    return {k: np.bincount(a, minlength=num_classes).astype(np.int32) for k, a in parts.items()}


def class_totals(statistics: HostArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's correct pixels, true pixels, and IoU: NaN if neither side has the class."""
    correct, true, predicted = (statistics[key].sum(0, dtype=np.int64) for key in _COUNTS)
    union = true + predicted - correct
    return correct, true, share(correct, union)
