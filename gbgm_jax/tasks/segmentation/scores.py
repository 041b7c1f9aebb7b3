"""mIoU at each mask's own size, on the host."""

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.label_maps import IGNORED
from gbgm_jax.trees import HostArrays


def predicted_labels(statistics: HostArrays, size: tuple[int, int]) -> np.ndarray:
    """One example's classes at its own width and height, from bilinear logits."""
    height, width = np.minimum(statistics["extent"], statistics["logits"].shape[1]).tolist()
    labels = np.zeros(size[::-1], np.uint8)
    best = np.full(size[::-1], -np.inf, np.float32)
    for number in np.flatnonzero(statistics["contenders"]):
        plane = Image.fromarray(statistics["logits"][number])
        logits = np.asarray(plane.resize(size, Image.Resampling.BILINEAR, (0, 0, width, height)))
        labels[logits > best] = number
        np.maximum(best, logits, out=best)
    return labels


def pixel_counts(labels: np.ndarray, predicted: np.ndarray, num_classes: int) -> HostArrays:
    """The diagonal and margins of a confusion matrix, which add up over images as it does."""
    counted = labels != IGNORED
    labels, predicted = labels[counted], predicted[counted]
    parts = {"correct": labels[labels == predicted], "true": labels, "predicted": predicted}
    return {k: np.bincount(a, minlength=num_classes).astype(np.int32) for k, a in parts.items()}


def class_totals(statistics: HostArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's correct pixels, true pixels, and IoU: NaN if neither side has the class."""
    correct, true, predicted = (
        statistics[key].sum(0, dtype=np.int64) for key in ("correct", "true", "predicted")
    )
    union = true + predicted - correct
    return correct, true, correct / np.where(union > 0, union, np.nan)
