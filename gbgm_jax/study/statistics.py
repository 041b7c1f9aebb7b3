"""Paired differences, with intervals that hold together and cover both seeds and images.

docs/statistics.md gives the method.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbgm_jax.study import critical

# This part of the risk goes to intervals that share nothing, so that one wild method cannot widen
# all the others without limit.
_UNSHARED_RISK = 0.05
# A study that adds seeds until its intervals are narrow tends to stop when they are too narrow, so
# it takes only this part of the risk. experiments/calibration.py checks that this is enough.
_RISK_WHEN_ADDING_SEEDS = 0.6


class Paired(NamedTuple):
    """One method's scores minus another's, under two or more seeds.

    Attributes:
        methods: The two methods' numbers. The study's baseline is 0.
        by_seed: `[seeds]`.
        resampled: `[seeds, draws]`, on resampled images; None if those are not to be covered.
    """

    methods: tuple[int, int]
    by_seed: np.ndarray
    resampled: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Difference:
    """A `mean` difference, its interval's reach for each cause, and the `detectable` one."""

    mean: float
    for_seeds: float
    for_images: float
    detectable: float

    @property
    def reach(self) -> float:
        """Half of the interval's width. This is Banerjee's rule for two estimated variances."""
        return math.hypot(self.for_seeds, self.for_images)

    @property
    def low(self) -> float:
        return self.mean - self.reach

    @property
    def high(self) -> float:
        return self.mean + self.reach

    @property
    def limit(self) -> str:
        """The cause that adds the most to the interval."""
        return "images" if self.for_images > self.for_seeds else "seeds"


def differences(
    comparisons: Sequence[Paired],
    confidence: float = 0.95,
    *,
    units: int = 0,
    resolution: float = 0.0,
    rounded: bool = False,
    adding_seeds: bool = False,
) -> list[Difference]:
    """The intervals of a family of comparisons.

    Args:
        comparisons: One or more.
        confidence: With which all the intervals hold at once, between 0 and 1.
        units: How many images or groups were resampled, if any were.
        resolution: What one image can change the score by, such as 1/N for an accuracy on N.
        rounded: Whether the scores are multiples of that.
        adding_seeds: Whether the intervals' widths decide how many seeds there are.

    Returns:
        A difference for each comparison.
    """
    risk = (1 - confidence) * (_RISK_WHEN_ADDING_SEEDS if adding_seeds else 1)
    seeds = np.array([len(one.by_seed) for one in comparisons])
    variances = np.array([one.by_seed.var(ddof=1) for one in comparisons])
    if rounded:
        # Coarse scores can differ by exactly the same amount under every seed, by chance. The floor
        # is the spread that rounding two scores to that step causes by itself.
        variances = np.maximum(variances, resolution**2 / 6)
    pairs = tuple(one.methods for one in comparisons)
    of_seeds = _for_seeds(pairs, variances, seeds, risk)
    results = []
    for one, (reach, detectable) in zip(comparisons, of_seeds, strict=True):
        image_reach = image_detectable = 0.0
        if one.resampled is not None:
            error = _image_error(one.resampled, units, resolution)
            freedom = max(1, round(1 / (1 / (units - 1) + 1 / one.resampled.shape[1])))
            factor = critical.bonferroni(risk, len(comparisons), freedom)
            image_reach, image_detectable = _in_errors(error, freedom, factor)
        mean, detectable = float(one.by_seed.mean()), math.hypot(detectable, image_detectable)
        results.append(Difference(mean, reach, image_reach, detectable))
    return results


def _in_errors(error: float, freedom: int, factor: float) -> tuple[float, float]:
    """The reach of an interval of `factor` standard errors, and the gain that it detects."""
    return factor * error, critical.detectable_errors(freedom, factor) * error


def _for_seeds(
    pairs: critical.Pairs, variances: np.ndarray, seeds: np.ndarray, risk: float
) -> list[tuple[float, float]]:
    """Each comparison's reach and detectable gain, from the `variances` between its `seeds`."""
    unshared_risk = risk * _UNSHARED_RISK * (len(pairs) > 1)
    factor = critical.shared_critical(pairs, int(seeds.min()), risk - unshared_risk)
    errors = np.sqrt(critical.moderated(variances) / seeds)
    freedoms = critical.moderated_freedom(variances, int(seeds.min()) - 1)
    results = []
    for error, freedom, own, count in zip(errors, freedoms, variances, seeds, strict=True):
        choices = [_in_errors(float(error), round(freedom), factor)]
        if unshared_risk:
            alone = critical.bonferroni(unshared_risk, len(pairs), count - 1)
            choices.append(_in_errors(math.sqrt(own / count), int(count) - 1, alone))
        results.append(min(choices))
    return results


def _image_error(resampled: np.ndarray, units: int, resolution: float) -> float:
    """The standard error that no number of seeds removes.

    One run's luck on single images is already in the spread between seeds. So this takes only what
    the seeds have in common: the mean covariance of two of them over the draws.
    """
    usable = resampled[:, np.isfinite(resampled).all(0)]
    seeds, covariances = len(usable), np.cov(usable)
    common = (covariances.sum() - covariances.trace()) / seeds / (seeds - 1)
    # A small set may happen to hold none of the few images on which two methods differ.
    return math.sqrt(max(common, 0.0) * units / (units - 1) + resolution**2)
