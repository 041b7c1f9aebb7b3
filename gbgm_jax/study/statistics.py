"""Paired differences: their intervals, and what a study could have detected."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import optimize, stats

POWER = 0.8
_QUADRATURE_POINTS = 200


@dataclasses.dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float
    detectable: float

    @property
    def verdict(self) -> str:
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "no detectable difference"


def paired_difference(
    scores: Sequence[float],
    baseline: Sequence[float],
    comparisons: int = 1,
    confidence: float = 0.95,
    resolution: float = 0.0,
) -> Difference:
    """A Student's t interval on two or more pairs, with Bonferroni's correction.

    With `confidence`, the intervals of all `comparisons` hold their true values at once.
    `resolution` is the step between possible scores, such as 1/N for an accuracy on N images.
    """
    differences = np.subtract(scores, baseline)
    pairs = len(differences)
    # Coarse scores can differ by exactly the same amount under every seed, by chance. The floor
    # is the spread that rounding two scores to that step causes by itself.
    error = max(differences.std(ddof=1), resolution / np.sqrt(6)) / np.sqrt(pairs)
    critical = stats.t.isf((1 - confidence) / comparisons / 2, pairs - 1)
    mean = differences.mean()
    detectable = _detectable_errors(pairs - 1, float(critical)) * error
    return Difference(
        *map(float, (mean, mean - critical * error, mean + critical * error, detectable))
    )


@functools.lru_cache
def _detectable_errors(freedom: int, critical: float) -> float:
    """The gain, in estimated standard errors, that a repeat of the study finds with `POWER`.

    The textbook figure takes the estimated spread to be the true one, which with five seeds
    promises too much. This averages the power over the estimate's own distribution.
    """
    quantiles = (np.arange(_QUADRATURE_POINTS) + 0.5) / _QUADRATURE_POINTS
    ratios = stats.chi.ppf(quantiles, freedom) / np.sqrt(freedom)  # Estimated over true spread.

    def shortfall(gain: float) -> float:
        margins = gain * ratios[:, None] - critical * ratios  # This study's, and the repeat's.
        return float(stats.norm.cdf(margins).mean()) - POWER

    return float(optimize.brentq(shortfall, 0, 100 * critical))
