"""mAP on many random images, against faster-coco-eval."""

import tracemalloc

import faster_coco_eval
import numpy as np
import pytest

from gbgm_jax.data.layouts.boxes import CocoEntry, Kind
from gbgm_jax.tasks.detection.coco_figures import coco_figures
from gbgm_jax.tasks.detection.report import class_pairs
from gbgm_jax.tasks.detection.scores import class_scores, coco_box, per_image


def random_statistics(seed, images, detections, classes):
    """Detections lie near the true boxes. Whole pixels and rounded scores make many ties."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (images, 8, 2))
    true = np.concatenate([corners, corners + rng.integers(6, 16, corners.shape)], -1)
    true_classes = rng.integers(-1, classes, (images, 8), np.int32)
    rows, near = np.arange(images)[:, None], rng.integers(8, size=(images, detections))
    is_right = rng.random(near.shape) < 20 / detections
    guesses = rng.integers(classes, size=near.shape)
    return {
        "true_boxes": np.float32(true),
        "true_classes": true_classes,
        "true_kinds": rng.choice(list(Kind), (images, 8), p=[0.7, 0.1, 0.2]),
        "boxes": np.float32(true[rows, near] + rng.integers(-2, 3, (*near.shape, 4))),
        "classes": np.int32(np.where(is_right, true_classes[rows, near].clip(0), guesses)),
        "scores": np.float32(rng.random(near.shape).round(2)),
    }


def evaluation_of(statistics, classes, areas=None):
    truth, found = [], []

    def add(to, image, box, number, **more):
        entry = {"id": len(to) + 1, "image_id": image, "category_id": int(number), "iscrowd": 0}
        to.append(entry | {"bbox": coco_box(box), "area": np.prod(coco_box(box)[2:])} | more)

    for place in zip(*np.nonzero(statistics["true_classes"] >= 0), strict=True):
        box, number, kind = (statistics[f"true_{k}"][place] for k in ("boxes", "classes", "kinds"))
        # It ignores a box whose area is out of range, and still matches it by IoU.
        flags = {"iscrowd": int(kind == Kind.CROWD), "area": 1.0 + (kind == Kind.DIFFICULT)}
        flags |= {} if areas is None else {"area": float(areas[place])}
        add(truth, int(place[0]), box, number, **flags)
    for place in zip(*np.nonzero(statistics["scores"]), strict=True):
        box, number, score = (statistics[key][place] for key in ("boxes", "classes", "scores"))
        add(
            found,
            int(place[0]),
            box,
            number,
            score=float(score),
            **{"area": 1.0} if areas is None else {},
        )
    common = {
        "images": [{"id": index} for index in range(len(statistics["boxes"]))],
        "categories": [{"id": number} for number in range(classes)],
    }
    sets = (faster_coco_eval.COCO(common | {"annotations": some}) for some in (truth, found))
    return faster_coco_eval.COCOeval_faster(*sets, "bbox", print_function=lambda *_: None)


def precisions_of_the_library(statistics, classes):
    evaluation = evaluation_of(statistics, classes)
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1.5]], ["all"]
    evaluation.params.maxDets = [statistics["scores"].shape[1]]
    evaluation.evaluate()
    evaluation.accumulate()
    return np.asarray(evaluation.eval["precision"])[..., 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_map_is_cocos(seed):
    statistics = random_statistics(seed, 60, 24, 3)
    ours, curves = class_scores(per_image(statistics, 3)), precisions_of_the_library(statistics, 3)
    assert ours["map"].min() > 0.02
    np.testing.assert_allclose(ours["map50"], curves[0].mean(0), atol=1e-9)
    np.testing.assert_allclose(ours["map"], curves.mean((0, 1)), atol=1e-9)


def test_its_memory_is_a_few_bytes_for_each_detection():
    statistics = random_statistics(0, 200, 300, 1)
    tracemalloc.start()
    class_scores(per_image(statistics, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * statistics["scores"].size


@pytest.mark.parametrize(("seed", "detections"), [(0, 24), (1, 24), (2, 260)])
def test_the_twelve_figures_are_cocos(seed, detections):
    statistics, rng = random_statistics(seed, 30, detections, 2), np.random.default_rng(seed)
    order = np.argsort(statistics["true_classes"] < 0, axis=1, kind="stable")  # Padding is last.
    for key in ("true_boxes", "true_classes", "true_kinds"):
        statistics[key] = statistics[key][np.arange(30)[:, None], order]
    statistics["true_kinds"] %= 2  # COCO has no difficult boxes.
    zoom = rng.choice([1, 5, 12], (30, 1, 1)).astype(np.float32)
    statistics |= {key: statistics[key] * zoom for key in ("true_boxes", "boxes")}
    sides = statistics["true_boxes"][..., 2:] - statistics["true_boxes"][..., :2]
    areas = sides.prod(-1) * rng.uniform(0.3, 1, (30, 8))

    evaluation = evaluation_of(statistics, 2, areas)
    evaluation.run()
    found = coco_figures(statistics, 2, [CocoEntry(n, row) for n, row in enumerate(areas)])
    assert min(found.values()) > 0
    np.testing.assert_allclose(list(found.values()), evaluation.stats[:12], atol=1e-9)


def test_each_box_and_detection_is_counted_once_in_the_confusion():
    boxes = np.float32([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]])
    statistics = {
        "true_boxes": boxes[None],
        "true_classes": np.int32([[0, 1, 1, 0]]),
        "true_kinds": np.int32([[0, 0, 0, Kind.DIFFICULT]]),
        "boxes": boxes[None, [0, 0, 1, 2, 3]],
        "classes": np.int32([[0, 0, 0, 1, 0]]),
        "scores": np.float32([[0.9, 0.8, 0.7, 0.1, 0.9]]),
    }
    assert class_pairs(statistics, 0, 0.25).tolist() == [[0, 0], [-1, 0], [1, 0], [1, -1]]
