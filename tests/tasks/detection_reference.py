"""Slow versions of YOLO's parts, one box and one cell at a time."""

import math

import numpy as np
from scipy import special


def iou(a, b):
    across = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    down = max(0, min(a[3], b[3]) - max(a[1], b[1]))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return across * down / (areas - across * down)


def complete_iou(a, b):
    low, high = np.minimum(a[:2], b[:2]), np.maximum(a[2:], b[2:])
    apart = math.dist((a[:2] + a[2:]) / 2, (b[:2] + b[2:]) / 2)
    angles = [math.atan((box[2] - box[0]) / (box[3] - box[1])) for box in (a, b)]
    v = 4 / math.pi**2 * (angles[0] - angles[1]) ** 2
    return iou(a, b) - (apart / math.dist(low, high)) ** 2 - v * v / (1 - iou(a, b) + v)


def assign(logits, predicted, points, boxes, classes):
    """Each positive cell's box and target score."""
    around, wanted = {}, {}
    for number, (box, label) in enumerate(zip(boxes, classes, strict=True)):
        centre, sides = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        candidates = []
        for cell, point in enumerate(points):
            if (abs(point - centre) < np.maximum(sides, 16) / 2).all():
                overlap = max(1e-3 * (min(sides) < 16), complete_iou(predicted[cell], box))
                alignment = special.expit(logits[cell, label]) ** 0.5 * overlap**6
                candidates.append((alignment, overlap, cell))
                around.setdefault(cell, []).append((overlap, alignment, number))
        for alignment, overlap, cell in sorted(candidates, reverse=True)[:10]:
            wanted.setdefault(cell, []).append((overlap, alignment, number))
    won = {cell: max(around[cell] if some[1:] else some) for cell, some in wanted.items()}
    result = {}
    for cell, (_, alignment, number) in won.items():
        fellows = [claim for claim in won.values() if claim[2] == number]
        if alignment:
            result[cell] = number, alignment / max(c[1] for c in fellows) * max(fellows)[0]
    return result


def loss(outputs, points, strides, boxes, classes):
    logits, total = outputs["logits"], 0
    targets = np.zeros_like(logits)
    for cell, (number, score) in assign(logits, outputs["boxes"], points, boxes, classes).items():
        box, (x, y) = boxes[number], points[cell]
        targets[cell, classes[number]] = score
        total += 7.5 * score * (1 - complete_iou(outputs["boxes"][cell], box))
        for side, reach in enumerate((x - box[0], y - box[1], box[2] - x, box[3] - y)):
            below, above = divmod(np.clip(reach / strides[cell, 0], 0, 14.99), 1)
            logs = special.log_softmax(outputs["bins"][cell, side])[int(below) :]
            total -= 1.5 * score * ((1 - above) * logs[0] + above * logs[1]) / 4
    chances = special.expit(logits)
    total -= 0.5 * (targets * np.log(chances) + (1 - targets) * np.log(1 - chances)).sum()
    return total, targets.sum()


def suppress(boxes, scores, classes, threshold):
    kept = []
    for index in np.argsort(-scores):
        rivals = (other for other in kept if classes[other] == classes[index])
        if all(iou(boxes[index], boxes[other]) <= threshold for other in rivals):
            kept.append(index)
    return kept
