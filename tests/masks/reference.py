"""GBGM in slow NumPy, written from the paper's equations. Blocks are (top, bottom, left, right)."""

import itertools
from decimal import ROUND_HALF_UP, Decimal

import numpy as np


def count(fraction, total):
    return int((Decimal(str(fraction)) * total).to_integral_value(ROUND_HALF_UP))


def blocks(height, width, size):
    def spans(length):
        starts = [s for s in range(0, length, size) if s == 0 or length - s >= size / 2]
        return list(zip(starts, [*starts[1:], length], strict=True))

    return [(*rows, *cols) for rows, cols in itertools.product(spans(height), spans(width))]


def quarters(block):
    top, bottom, left, right = block
    y, x = (top + bottom) // 2, (left + right) // 2
    return [(*r, *c) for r in ((top, y), (y, bottom)) for c in ((left, x), (x, right))]


def region(array, block):
    return array[block[0] : block[1], block[2] : block[3]]


def score(image, block, kind):
    intensity = region(image, block).astype(np.float64).mean(-1)
    y, x = len(intensity) // 2, intensity.shape[1] // 2
    sample = intensity[max(y - 1, 0) : y + 1, max(x - 1, 0) : x + 1]
    return np.abs((sample if kind == "centre" else intensity) - intensity.mean()).mean()


def gbgm(image, size, ratio, stages, kind):
    keep = np.ones(image.shape[:2], bool)
    candidates = blocks(*keep.shape, size)
    for _ in range(stages):
        ranked = sorted(candidates, key=lambda block: score(image, block, kind))
        removed = count(ratio, len(ranked))
        for block in ranked[:removed]:
            region(keep, block)[:] = False
        candidates = [quarter for block in ranked[removed:] for quarter in quarters(block)]
    return keep


def keep_probability(image, size, coarse_keep, fine_keep, literal):
    """The chance that Algorithm 1 keeps each fine cell."""

    def best_first(candidates):
        return sorted(candidates, key=lambda block: -score(image, block, "centre"))

    coarse = best_first(blocks(*image.shape[:2], size))
    cut = count(coarse_keep, len(coarse))
    fine = best_first([quarter for block in coarse[cut:] for quarter in quarters(block)])
    marked = np.zeros(image.shape[:2])
    for block in fine[: count(fine_keep, len(fine))] + ([] if literal else coarse[:cut]):
        region(marked, block)[:] = 1
    padded = np.pad(marked[:: size // 2, :: size // 2], 1, "constant" if literal else "edge")
    counts = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).sum((2, 3))
    importance = (counts - counts.min()) / (counts.max() - counts.min())
    return 1 - importance if literal else importance


def balls(image, block, threshold, min_size):
    if score(image, block, "radius") < threshold or block[1] - block[0] < 2 * min_size:
        return [block]
    return [ball for part in quarters(block) for ball in balls(image, part, threshold, min_size)]
