"""Precision, recall and F1 by DocTamper's rule."""

import numpy as np

from gbgm_jax.trees import HostArrays

GROUP = "in_"  # The start of the name of a column that marks one test set's tiles.


def by_page(statistics: HostArrays) -> HostArrays:
    """Adds up each page's tiles, and gives its `precision` and `recall`.

    0/0 is 1 only on a page with no tampered pixel, so a page that is missed scores 0 in both.
    """
    keys = [key for key in statistics if key in ("hits", "alarms", "true") or key.startswith(GROUP)]
    pages = {key: np.bincount(statistics["page"], statistics[key]).astype(int) for key in keys}
    for name, whole in (("precision", pages["alarms"]), ("recall", pages["true"])):
        pages[name] = np.where(whole > 0, pages["hits"] / np.maximum(whole, 1), pages["true"] == 0)
    return pages


def summarise(statistics: HostArrays) -> dict[str, float]:
    """The scores of all tiles' `statistics`; NaN unless the network's outputs were finite."""
    scores = of_pages(by_page(statistics))
    if statistics["finite"].all():
        return scores
    return dict.fromkeys(scores, np.nan) | {"count": scores["count"]}


def of_pages(pages: HostArrays) -> dict[str, float]:
    """In each test set, F1 comes from the means over `pages`. The sets then count equally."""
    sets = {}
    for key in sorted(key for key in pages if key.startswith(GROUP) and pages[key].any()):
        precision, recall = (pages[name][pages[key] > 0].mean() for name in ("precision", "recall"))
        f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
        sets[key.removeprefix(GROUP)] = {"f1": f1, "precision": precision, "recall": recall}
    names = ("f1", "precision", "recall")
    scores = {name: float(np.mean([one[name] for one in sets.values()])) for name in names}
    if len(sets) > 1:
        scores |= {f"{name}_{key}": float(one[name]) for key, one in sets.items() for name in names}
    return scores | {"count": len(pages["true"])}
