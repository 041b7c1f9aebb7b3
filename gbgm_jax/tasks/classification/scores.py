"""A classifier's scores, from its result on each image."""

from typing import SupportsFloat

import numpy as np

from gbgm_jax.augment.degrading import CORRUPTIONS, DEGRADATIONS
from gbgm_jax.tasks.task import Metric, share
from gbgm_jax.trees import HostArrays

RIGHT_WHEN_DEGRADED = "right_when_degraded"  # A column for each of `DEGRADATIONS`.
METRICS = (
    Metric("top5", counts_images=True),
    Metric("balanced_accuracy"),
    Metric("macro_f1"),
    Metric("calibration_error", higher_is_better=False),
    Metric("loss", unit="nats", higher_is_better=False),
    *(Metric(f"top1_{name}", degraded=True) for name in ("occlusion", "corruption", *DEGRADATIONS)),
)
_CALIBRATION_BINS = 15


def class_counts(results: HostArrays, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of the `classes`: its images, those taken for it, and those that are both."""
    labels, predicted = results["label"], results["top_classes"][:, 0]
    true, guessed, correct = (
        np.bincount(part, minlength=classes)
        for part in (labels, predicted, labels[labels == predicted])
    )
    return true, guessed, correct


def summarise(results: HostArrays, classes: int) -> dict[str, float]:
    """Every score that the `results` allow, for a model with this many `classes`."""
    hits = results["top_classes"] == results["label"][:, None]
    true, guessed, correct = class_counts(results, classes)
    scores: dict[str, SupportsFloat] = {"top1": hits[:, 0].mean()}
    if classes > hits.shape[1]:
        scores["top5"] = hits.any(1).mean()
    scores |= {
        "balanced_accuracy": np.nanmean(share(correct, true)),
        "macro_f1": np.nanmean(share(2 * correct, true + guessed)),
        "calibration_error": _calibration_error(results["probability"], hits[:, 0]),
        "loss": results["loss"].mean(dtype=np.float64),
    }
    if RIGHT_WHEN_DEGRADED in results:
        each = dict(zip(DEGRADATIONS, results[RIGHT_WHEN_DEGRADED].mean(0), strict=True))
        scores["top1_occlusion"] = np.mean([each[k] for k in each if k not in CORRUPTIONS])
        scores["top1_corruption"] = np.mean([each[k] for k in CORRUPTIONS])
        scores |= {f"top1_{name}": score for name, score in each.items()}
    return {name: float(score) for name, score in scores.items()} | {"count": len(hits)}


def _calibration_error(confidences: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.digitize(confidences, np.linspace(0, 1, _CALIBRATION_BINS + 1), right=True)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))
