"""mAP, precision and recall, by COCO's rules."""

import numpy as np

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.errors import require
from gbgm_jax.trees import HostArrays

SCORES = ("map50", "map", "precision", "recall")
_IOUS, _RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
_WRONG, _RIGHT, _IGNORED = 0, 1, 2  # What a detection is at one IoU.


def coco_box(corners: np.ndarray) -> list[float]:
    """From a box's `corners` to its left, top, width and height."""
    left, top, right, bottom = corners.tolist()
    return [left, top, right - left, bottom - top]


def padded_truth(objects: Objects, count: int) -> HostArrays:
    """An image's `objects`, filled up to `count` with boxes whose class is -1."""
    spare = (0, count - len(objects.classes))
    return {
        "true_boxes": np.pad(objects.boxes, (spare, (0, 0))),
        "true_classes": np.pad(objects.classes, spare, constant_values=-1),
        "true_kinds": np.pad(objects.kinds, spare),
    }


def _overlaps(boxes: np.ndarray, truth: Objects) -> np.ndarray:
    """The IoU of each detection with each true box. For a crowd, the share that lies inside it."""
    first, second = boxes.astype(float)[:, None], truth.boxes.astype(float)[None]
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(
        first[..., :2], second[..., :2]
    )
    shared = sides.clip(min=0).prod(-1)
    own, other = ((box[..., 2:] - box[..., :2]).prod(-1) for box in (first, second))
    whole = np.where(truth.kinds == Kind.CROWD, own, own + other - shared)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def _judged(boxes: np.ndarray, classes: np.ndarray, truth: Objects) -> np.ndarray:
    """What each of one image's detections, which come best first, is at each IoU."""
    outcomes = np.full((len(boxes), len(_IOUS)), _WRONG, np.int8)
    overlaps = _overlaps(boxes, truth) * (classes[:, None] == truth.classes)
    plain, reusable = truth.kinds == Kind.PLAIN, truth.kinds == Kind.CROWD
    free, levels = np.ones((len(_IOUS), len(plain)), bool), np.arange(len(_IOUS))
    for index in np.flatnonzero((overlaps >= _IOUS[0]).any(1)):
        # A plain box comes before any other, then the closest, then the last.
        ranks = (overlaps[index] + plain) * (free & (overlaps[index] >= _IOUS[:, None]))
        best = len(plain) - 1 - ranks[:, ::-1].argmax(1)
        matched = ranks[levels, best] > 0
        outcomes[index] = matched * np.where(plain[best], _RIGHT, _IGNORED)
        free[levels, best] &= ~matched | reusable[best]
    return outcomes


def _precisions(outcomes: np.ndarray, to_find: int) -> np.ndarray:
    """The best precision at each of `_RECALLS` or above, for detections that come best first."""
    places = 1 + np.flatnonzero(outcomes[outcomes != _IGNORED] == _RIGHT)
    found = 1 + np.arange(len(places))
    envelope = np.maximum.accumulate((found / places)[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(found / to_find, _RECALLS)]


def per_image(statistics: HostArrays, num_classes: int) -> HostArrays:
    """Each image's detections, what each is at each IoU, and its boxes `to_find` by class."""
    true = Objects(*(statistics[f"true_{key}"] for key in Objects._fields))
    scores, classes = statistics["scores"], statistics["classes"]
    outcomes = np.empty((*scores.shape, len(_IOUS)), np.int8)
    to_find = np.empty((len(scores), num_classes), np.int32)
    for image, boxes in enumerate(statistics["boxes"]):
        truth, order = true.at(np.array(image)), np.argsort(-scores[image], kind="stable")
        truth = truth.at(truth.classes >= 0)
        outcomes[image, order] = _judged(boxes[order], classes[image, order], truth)
        plain = truth.classes[truth.kinds == Kind.PLAIN]
        to_find[image] = np.bincount(plain, minlength=num_classes)
    return {"scores": scores, "classes": classes, "outcomes": outcomes, "to_find": to_find}


def class_scores(judged: HostArrays) -> dict[str, np.ndarray]:
    """Each of `SCORES` by class, NaN for a class with no box to find, and the `boxes` counted.

    `judged` is from `per_image`. Precision and recall are those of the best F1 on the class's
    curve at IoU 0.5.
    """
    scores, classes, outcomes = judged["scores"], judged["classes"], judged["outcomes"]
    counts = judged["to_find"].sum(0)
    num_classes = len(counts)
    require(counts.any(), "the evaluation images have no boxes to find")
    curves = np.zeros((len(_IOUS), len(_RECALLS), num_classes))
    for number in np.flatnonzero(counts).tolist():
        chosen = (classes == number) & (scores > 0)
        ranked = outcomes[chosen][np.argsort(-scores[chosen], kind="stable")]
        curves[..., number] = [_precisions(column, int(counts[number])) for column in ranked.T]
    loose, levels = curves[0], _RECALLS[:, None]
    best = (loose * levels / (loose + levels + 1e-12)).argmax(0)
    values = (loose.mean(0), curves.mean((0, 1)), loose[best, range(num_classes)], _RECALLS[best])
    by_name = {k: np.where(counts, v, np.nan) for k, v in zip(SCORES, values, strict=True)}
    return {"boxes": counts} | by_name
