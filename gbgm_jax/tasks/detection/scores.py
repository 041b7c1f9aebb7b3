"""mAP, precision and recall, from faster-coco-eval."""

from types import ModuleType

import numpy as np

from gbgm_jax.data.layouts.boxes import Kind, Objects
from gbgm_jax.data.loader import unstack
from gbgm_jax.errors import require
from gbgm_jax.extras import import_extra
from gbgm_jax.trees import HostArrays

SCORES = ("map50", "map", "precision", "recall")

Annotation = dict[str, object]  # One box, as COCO's JSON has it.


def coco_library() -> ModuleType:
    """faster_coco_eval, or an `InputError` that says how to install it."""
    return import_extra("faster_coco_eval", "detection", "scoring a detector")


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


def _annotations(statistics: HostArrays) -> tuple[list[Annotation], list[Annotation]]:
    truth: list[Annotation] = []
    found: list[Annotation] = []

    def add(to: list[Annotation], image: int, box: np.ndarray, number: int, **more: float) -> None:
        entry = {"id": len(to) + 1, "image_id": image, "category_id": int(number)}
        to.append(entry | {"bbox": coco_box(box), "area": 1.0, "iscrowd": 0} | more)

    for image, row in enumerate(unstack(statistics)):
        for index in np.flatnonzero(row["true_classes"] >= 0):
            # The library ignores a box whose area is out of range, and still matches it by IoU.
            kind = row["true_kinds"][index]
            flags = {"iscrowd": int(kind == Kind.CROWD), "area": 1.0 + (kind == Kind.DIFFICULT)}
            add(truth, image, row["true_boxes"][index], row["true_classes"][index], **flags)
        for index in np.flatnonzero(row["scores"] > 0):
            score = float(row["scores"][index])
            add(found, image, row["boxes"][index], row["classes"][index], score=score)
    return truth, found


def class_scores(statistics: HostArrays, num_classes: int) -> dict[str, np.ndarray]:
    """Each of `SCORES` by class, NaN for a class with no box to find, and the `boxes` counted.

    Precision and recall are those of the best F1 on the class's curve at IoU 0.5.
    """
    coco, classes = coco_library(), statistics["true_classes"]
    counted = classes[(classes >= 0) & (statistics["true_kinds"] == Kind.PLAIN)]
    require(len(counted), "the evaluation images have no boxes to find")
    common = {
        "images": [{"id": index} for index in range(len(classes))],
        "categories": [{"id": number} for number in range(num_classes)],
    }
    truth, found = (coco.COCO(common | {"annotations": some}) for some in _annotations(statistics))
    evaluation = coco.COCOeval_faster(truth, found, "bbox", print_function=lambda *_: None)
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1.5]], ["all"]
    evaluation.params.maxDets = [statistics["scores"].shape[1]]
    evaluation.evaluate()
    evaluation.accumulate()
    curves = np.asarray(evaluation.eval["precision"])[..., 0, 0]  # [IoU, recall, class]
    levels, loose = np.asarray(evaluation.params.recThrs), np.maximum(curves[0], 0)
    half_f1 = loose * levels[:, None] / (loose + levels[:, None] + 1e-12)
    best = half_f1.argmax(0)
    values = (loose.mean(0), curves.mean((0, 1)), loose[best, range(num_classes)], levels[best])
    counts = np.bincount(counted, minlength=num_classes)
    scores = {k: np.where(counts, v, np.nan) for k, v in zip(SCORES, values, strict=True)}
    return {"boxes": counts} | scores
