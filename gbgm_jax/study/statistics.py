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
    """A `mean` difference, its interval from `low` to `high`, and the `detectable` one."""

    mean: float
    low: float
    high: float
    detectable: float
    higher_is_better: bool = True

    @property
    def verdict(self) -> str:
        if self.low <= 0 <= self.high:
            return "no detectable difference"
        return "better" if (self.mean > 0) == self.higher_is_better else "worse"


def paired_difference(
    scores: Sequence[float],
    baseline: Sequence[float],
    comparisons: int = 1,
    confidence: float = 0.95,
    resolution: float = 0.0,
    higher_is_better: bool = True,
) -> Difference:
    """A Student's t interval on two or more pairs, with Bonferroni's correction.

    Args:
        scores: A method's, under each seed.
        baseline: The baseline's, under the same seeds.
        comparisons: How many methods are compared with that baseline.
        confidence: With which all of their intervals hold at once, between 0 and 1.
        resolution: The step between possible scores, such as 1/N for an accuracy on N images.
        higher_is_better: Decides the verdict.

    Returns:
        The scores minus the baseline's.
    """
    differences = np.subtract(scores, baseline)
    pairs = len(differences)
    # Coarse scores can differ by exactly the same amount under every seed, by chance. The floor
    # is the spread that rounding two scores to that step causes by itself.
    spread = max(differences.std(ddof=1), resolution / np.sqrt(6))
    mean, error = float(differences.mean()), float(spread / np.sqrt(pairs))
    critical = float(stats.t.isf((1 - confidence) / comparisons / 2, pairs - 1))
    detectable = _detectable_errors(pairs - 1, critical) * error
    return Difference(
        mean, mean - critical * error, mean + critical * error, detectable, higher_is_better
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
