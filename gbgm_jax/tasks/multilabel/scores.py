"""Average precision and F1, where an image may have any number of classes."""

import numpy as np

from gbgm_jax.errors import require
from gbgm_jax.tasks.task import share
from gbgm_jax.trees import HostArrays

THRESHOLD = 0.5


def _average_precision(chances: np.ndarray, present: np.ndarray) -> float:
    """The mean, over the images that have the class, of the precision at each one's chance."""
    own = np.sort(chances[present])
    if not len(own):
        return np.nan
    right = len(own) - np.searchsorted(own, own)
    taken = len(chances) - np.searchsorted(np.sort(chances), own)
    return float(np.mean(right / taken))


def by_class(results: HostArrays) -> HostArrays:
    """Each class's counts, and its `average_precision` and `f1`; NaN where it has no image."""
    chances, present = results["chances"], results["label"] > 0
    taken = chances >= THRESHOLD
    count, predicted, correct = present.sum(0), taken.sum(0), (present & taken).sum(0)
    return {
        "count": count,
        "predicted": predicted,
        "correct": correct,
        "average_precision": np.array(list(map(_average_precision, chances.T, present.T))),
        "f1": share(2 * correct, count + predicted),
    }


def summarise(results: HostArrays) -> dict[str, float]:
    """The scores of all images' `results`."""
    classes = by_class(results)
    require(classes["count"].any(), "no evaluation image has a label")
    both = classes["count"].sum() + classes["predicted"].sum()
    return {
        "map": float(np.nanmean(classes["average_precision"])),
        "macro_f1": float(np.nanmean(classes["f1"])),
        "micro_f1": float(2 * classes["correct"].sum() / both),
        "loss": float(results["loss"].mean(dtype=np.float64)),
        "count": len(results["loss"]),
    }
