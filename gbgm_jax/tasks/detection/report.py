"""What `eval` writes for a detector."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data import Source
from gbgm_jax.data.layouts.boxes import Kind, coco_details
from gbgm_jax.files import write_atomically
from gbgm_jax.pictures import confusion, worst
from gbgm_jax.pictures.curves import precision_curves
from gbgm_jax.pictures.saving import save_figure
from gbgm_jax.tasks.commands import write_columns
from gbgm_jax.tasks.detection import scores
from gbgm_jax.tasks.detection.predictions import with_boxes
from gbgm_jax.trees import HostArrays

_BY_CLASS, _RESULTS = "per_class.csv", "coco_results.json"
_CURVES = ("precision_recall.csv", "precision_recall.png")
FILES = (_BY_CLASS, _RESULTS, *_CURVES, *confusion.FILES, worst.FILE)
_NOTHING = -1  # The class of the other side of a box that was missed, or made up.
_DRAWN_SIDE = 640


def write_report(
    folder: Path,
    statistics: HostArrays,
    source: Source,
    class_names: Sequence[str],
    min_score: float,
) -> None:
    """Writes `FILES` into `folder`, for all of `source`. Pictures show boxes above `min_score`."""
    judged = scores.per_image(statistics, len(class_names))
    write_columns(folder / _BY_CLASS, {"class": class_names, **scores.class_scores(judged)})
    _write_curves(folder, judged, class_names)
    _write_results(folder / _RESULTS, statistics, source, class_names)

    pairs = [class_pairs(statistics, image, min_score) for image in range(len(source))]
    true, predicted = np.concatenate(pairs).T  # `_NOTHING` indexes the last name.
    confusion.write_confusion(folder, true, predicted, [*class_names, "(nothing)"])
    errors = np.array([np.count_nonzero(one[:, 0] != one[:, 1]) for one in pairs])
    drawn = [
        _drawn(statistics, source, class_names, min_score, image, pairs[image])
        for image in worst.worst_first(errors)
    ]
    worst.draw_worst(folder, drawn, {})


def class_pairs(statistics: HostArrays, image: int, min_score: float) -> np.ndarray:
    """`[K, 2]`: the true and the predicted class of each object and detection in one `image`.

    Each detection, best first, takes a free box at an IoU of 0.5: one of its class if it can.
    """
    truth, chances = scores.truth_of(statistics, image), statistics["scores"][image]
    sure = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances > min_score)]
    overlaps = scores.overlaps_with(statistics["boxes"][image, sure], truth)
    free, plain, pairs = np.ones(len(truth.classes), bool), truth.kinds == Kind.PLAIN, []
    for number, row in zip(statistics["classes"][image, sure].tolist(), overlaps, strict=True):
        ranks = (row + 2 * (truth.classes == number) + plain) * (free & (row >= scores.IOUS[0]))
        if not ranks.any():
            pairs.append((_NOTHING, number))
            continue
        best = ranks.argmax()
        free[best] = truth.kinds[best] == Kind.CROWD
        if plain[best]:
            pairs.append((int(truth.classes[best]), number))
    pairs += [(number, _NOTHING) for number in truth.classes[free & plain].tolist()]
    return np.array(pairs, int).reshape(-1, 2)


def _write_curves(folder: Path, judged: HostArrays, class_names: Sequence[str]) -> None:
    curves, present = scores.precision_curves(judged)[0], judged["to_find"].any(0)
    by_name = {name: curves[:, n] for n, name in enumerate(class_names) if present[n]}
    columns = {
        "class": np.repeat(list(by_name), len(scores.RECALLS)).tolist(),
        "recall": np.tile(scores.RECALLS, len(by_name)),
        "precision": np.concatenate(list(by_name.values())),
    }
    write_columns(folder / _CURVES[0], columns)
    save_figure(precision_curves(scores.RECALLS, by_name), folder / _CURVES[1])


def _write_results(
    path: Path, statistics: HostArrays, source: Source, class_names: Sequence[str]
) -> None:
    """COCO's list of results. Data from other files have names for images, and numbers from 0."""
    entries, category_ids = coco_details(source)
    category_ids = category_ids or {name: number for number, name in enumerate(class_names)}
    lines = []
    for image, chances in enumerate(statistics["scores"]):
        image_id = entries[image].id if entries else source.name(image)
        for place in np.flatnonzero(chances > 0):
            name = class_names[statistics["classes"][image, place]]
            if name in category_ids:  # The model may know classes that the file does not.
                box = [
                    round(edge, 3) for edge in scores.coco_box(statistics["boxes"][image, place])
                ]
                result = {"image_id": image_id, "category_id": category_ids[name], "bbox": box}
                lines.append(json.dumps(result | {"score": float(chances[place])}))
    write_atomically(path, ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def _drawn(
    statistics: HostArrays,
    source: Source,
    class_names: Sequence[str],
    min_score: float,
    image: int,
    pairs: np.ndarray,
) -> worst.Pair:
    photo, truth = source.read(image)
    width, sure = photo.width, statistics["scores"][image] > min_score
    photo.thumbnail((_DRAWN_SIDE, _DRAWN_SIDE))

    def showing(boxes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        captions = [class_names[number] for number in classes]
        return np.asarray(with_boxes(photo, boxes * photo.width / width, classes, captions))

    missed, made_up = np.count_nonzero(pairs == _NOTHING, axis=0)[::-1]
    mistaken = np.count_nonzero(pairs[:, 0] != pairs[:, 1]) - missed - made_up
    return worst.Pair(
        source.name(image),
        showing(truth.boxes, truth.classes),
        showing(statistics["boxes"][image, sure], statistics["classes"][image, sure]),
        f"{missed} missed, {made_up + mistaken} wrong",
    )
