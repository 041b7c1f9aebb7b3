"""The twelve figures that COCO's own evaluation prints."""

from collections.abc import Sequence

import numpy as np

from gbgm_jax.data.layouts.boxes import CocoEntry, Kind
from gbgm_jax.tasks.detection import scores
from gbgm_jax.trees import HostArrays

_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}  # Areas.
_MOST = 100  # Detections of one class in one image.
_AT_75 = 5


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1, dtype=float)


def _ranks(statistics: HostArrays) -> np.ndarray:
    """How many better detections of its class each one's image has."""
    classes = statistics["classes"]
    order = np.lexsort((-statistics["scores"], classes))
    ordered, places = np.take_along_axis(classes, order, 1), np.arange(classes.shape[1])
    starts = np.maximum.accumulate(places * (np.diff(ordered, prepend=-1) != 0), axis=1)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, places - starts, 1)
    return ranks


def _of_one_size(
    statistics: HostArrays, true_areas: np.ndarray, bounds: tuple[float, float], num_classes: int
) -> HostArrays:
    """True boxes of other sizes count as difficult, and detections of those never as wrong."""
    kinds = statistics["true_kinds"]
    other = ((true_areas < bounds[0]) | (true_areas > bounds[1])) & (kinds == Kind.PLAIN)
    kinds = np.where(other, Kind.DIFFICULT, kinds)
    judged = scores.per_image(statistics | {"true_kinds": kinds}, num_classes)
    areas, outcomes = _areas(statistics["boxes"])[..., None], judged["outcomes"]
    outcomes[(outcomes == scores.WRONG) & ((areas < bounds[0]) | (areas > bounds[1]))] = (
        scores.IGNORED
    )
    return judged


def _recall(judged: HostArrays, counted: np.ndarray) -> float:
    counts, chosen = judged["to_find"].sum(0), counted & (judged["scores"] > 0)
    right = (judged["outcomes"][chosen] == scores.RIGHT).mean(1)
    found = np.bincount(judged["classes"][chosen], right, len(counts))
    return float(np.mean(found[counts > 0] / counts[counts > 0]))


def _curves(judged: HostArrays) -> np.ndarray:
    return scores.precision_curves(judged)[..., judged["to_find"].any(0)]


def coco_figures(
    statistics: HostArrays, num_classes: int, entries: Sequence[CocoEntry]
) -> dict[str, float]:
    """The figures by name, less those of a size of which there is no box.

    Args:
        statistics: Of all images.
        num_classes: How many classes the model has.
        entries: What a COCO file says of each image. Without them, an object's area is its box's.
    """
    ranks, true_areas = _ranks(statistics), _areas(statistics["true_boxes"])
    for row, entry in zip(true_areas, entries, strict=False):
        row[: len(entry.areas)] = entry.areas
    statistics = statistics | {"scores": statistics["scores"] * (ranks < _MOST)}

    judged = scores.per_image(statistics, num_classes)
    curves = _curves(judged)
    precisions = {"ap": curves.mean(), "ap50": curves[0].mean(), "ap75": curves[_AT_75].mean()}
    recalls = {f"ar{most}": _recall(judged, ranks < most) for most in (1, 10, _MOST)}
    for size, bounds in _SIZES.items():
        judged = _of_one_size(statistics, true_areas, bounds, num_classes)
        if judged["to_find"].any():
            precisions[f"ap_{size}"] = _curves(judged).mean()
            recalls[f"ar_{size}"] = _recall(judged, ranks < _MOST)
    return {name: float(value) for name, value in (precisions | recalls).items()}
