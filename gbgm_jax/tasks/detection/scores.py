"""mAP, precision and recall, by COCO's rules."""

import numpy as np

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.errors import require
from gbgm_jax.trees import HostArrays

SCORES = ("map50", "map", "precision", "recall")
IOUS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
WRONG, RIGHT, IGNORED = 0, 1, 2  # What a detection is at one IoU.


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


def truth_of(statistics: HostArrays, image: int) -> Objects:
    """The true objects of one `image`, without their padding."""
    padded = Objects(*(statistics[f"true_{key}"][image] for key in Objects._fields))
    return padded.at(padded.classes >= 0)


def overlaps_with(boxes: np.ndarray, truth: Objects) -> np.ndarray:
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
    outcomes = np.full((len(boxes), len(IOUS)), WRONG, np.int8)
    overlaps = overlaps_with(boxes, truth) * (classes[:, None] == truth.classes)
    plain, reusable = truth.kinds == Kind.PLAIN, truth.kinds == Kind.CROWD
    free, levels = np.ones((len(IOUS), len(plain)), bool), np.arange(len(IOUS))
    for index in np.flatnonzero((overlaps >= IOUS[0]).any(1)):
        # A plain box comes before any other, then the closest, then the last.
        ranks = (overlaps[index] + plain) * (free & (overlaps[index] >= IOUS[:, None]))
        best = len(plain) - 1 - ranks[:, ::-1].argmax(1)
        matched = ranks[levels, best] > 0
        outcomes[index] = matched * np.where(plain[best], RIGHT, IGNORED)
        free[levels, best] &= ~matched | reusable[best]
    return outcomes


def _precisions(outcomes: np.ndarray, to_find: int) -> np.ndarray:
    """The best precision at each of `RECALLS` or above, for detections that come best first."""
    places = 1 + np.flatnonzero(outcomes[outcomes != IGNORED] == RIGHT)
    found = 1 + np.arange(len(places))
    envelope = np.maximum.accumulate((found / places)[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(found / to_find, RECALLS)]


def per_image(statistics: HostArrays, num_classes: int) -> HostArrays:
    """Each image's detections, what each is at each IoU, and its boxes `to_find` by class."""
    scores, classes = statistics["scores"], statistics["classes"]
    outcomes = np.empty((*scores.shape, len(IOUS)), np.int8)
    to_find = np.empty((len(scores), num_classes), np.int32)
    for image, boxes in enumerate(statistics["boxes"]):
        truth, order = truth_of(statistics, image), np.argsort(-scores[image], kind="stable")
        outcomes[image, order] = _judged(boxes[order], classes[image, order], truth)
        plain = truth.classes[truth.kinds == Kind.PLAIN]
        to_find[image] = np.bincount(plain, minlength=num_classes)
    return {"scores": scores, "classes": classes, "outcomes": outcomes, "to_find": to_find}


def precision_curves(judged: HostArrays) -> np.ndarray:
    """`[IOUS, RECALLS, classes]`, from `per_image`. A class with no box to find has zeros."""
    scores, classes, outcomes = judged["scores"], judged["classes"], judged["outcomes"]
    counts = judged["to_find"].sum(0)
    curves = np.zeros((len(IOUS), len(RECALLS), len(counts)))
    for number in np.flatnonzero(counts).tolist():
        chosen = (classes == number) & (scores > 0)
        ranked = outcomes[chosen][np.argsort(-scores[chosen], kind="stable")]
        curves[..., number] = [_precisions(column, int(counts[number])) for column in ranked.T]
    return curves


def class_scores(judged: HostArrays) -> dict[str, np.ndarray]:
    """Each of `SCORES` by class, NaN for a class with no box to find, and the `boxes` counted.

    `judged` is from `per_image`. Precision and recall are those of the best F1 on the class's
    curve at IoU 0.5.
    """
    counts = judged["to_find"].sum(0)
    require(counts.any(), "the evaluation images have no boxes to find")
    curves, num_classes = precision_curves(judged), len(counts)
    loose, levels = curves[0], RECALLS[:, None]
    best = (loose * levels / (loose + levels + 1e-12)).argmax(0)
    values = (loose.mean(0), curves.mean((0, 1)), loose[best, range(num_classes)], RECALLS[best])
    by_name = {k: np.where(counts, v, np.nan) for k, v in zip(SCORES, values, strict=True)}
    return {"boxes": counts} | by_name
