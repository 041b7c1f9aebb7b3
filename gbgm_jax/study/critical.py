"""How many standard errors wide an interval must be, when comparisons share their spreads."""

import functools
import itertools

import numpy as np
from scipy import optimize, stats

POWER = 0.8
Pairs = tuple[tuple[int, int], ...]  # The numbers of the two methods in each comparison.

_MOST_STUDIES, _MOST_VALUES = 40_000, 4_000_000
_FEWEST_MISSES = 100  # A quantile from fewer simulated misses would be too rough.
_QUIET, _BASELINE_SPREADS = 1e-3, (1e-3, 1.0, 2.0, 4.0)
_QUADRATURE_POINTS = 200


def moderated(variances: np.ndarray) -> np.ndarray:
    """Raises each of `variances` half way to the mean along the last axis. None is lowered.

    A few seeds often agree by chance, and the other comparisons show how unlikely that is.
    """
    return np.maximum(variances, (variances + variances.mean(-1, keepdims=True)) / 2)


def moderated_freedom(variances: np.ndarray, freedom: int) -> np.ndarray:
    """Satterthwaite's degrees of freedom of `moderated`, if each of `variances` has `freedom`."""
    parts = (np.diag(variances) + variances / len(variances)) / 2
    shared = freedom * parts.sum(1) ** 2 / np.maximum((parts**2).sum(1), np.finfo(float).tiny)
    return np.where(variances < variances.mean(), shared, freedom)


@functools.lru_cache
def bonferroni(risk: float, comparisons: int, freedom: float) -> float:
    """Student's t for `comparisons` intervals, of which any misses with at most this `risk`."""
    return float(stats.t.isf(risk / comparisons / 2, freedom))


@functools.lru_cache
def shared_critical(pairs: Pairs, seeds: int, risk: float) -> float:
    """The factor on `moderated` errors at which any interval misses with at most this `risk`.

    It has no closed form. So it simulates studies with these `pairs` and `seeds`, in which any
    number of the methods is far noisier than the rest, and takes the worst case.
    """
    unshared, methods = bonferroni(risk, len(pairs), seeds - 1), 1 + int(np.max(pairs))
    studies = min(_MOST_STUDIES, _MOST_VALUES // (methods * max(methods, seeds)))
    if len(pairs) == 1 or studies * risk < _FEWEST_MISSES:
        return unshared
    scores = np.random.default_rng(0).standard_normal((studies, methods, seeds))
    means = scores.mean(2)
    scores -= means[..., None]
    covariances = scores @ scores.swapaxes(1, 2) / (seeds - 1) / seeds
    a, b = np.transpose(pairs)
    own, other, between = covariances[:, a, a], covariances[:, b, b], covariances[:, a, b]
    worst = 0.0
    for spreads in _hard_cases(methods):
        sa, sb = spreads[a], spreads[b]
        variances = moderated(sa**2 * own + sb**2 * other - 2 * sa * sb * between)
        largest = ((sa * means[:, a] - sb * means[:, b]) ** 2 / variances).max(1)
        worst = max(worst, float(np.sqrt(np.quantile(largest, 1 - risk))))
    return min(worst, unshared)


def _hard_cases(methods: int) -> list[np.ndarray]:
    """The methods' spreads: some are noisy, the others nearly constant, and the baseline either."""
    counts = np.unique(np.geomspace(1, methods - 1, 7).round())
    return [
        np.r_[baseline, np.where(np.arange(methods - 1, 0, -1) <= noisy, 1.0, _QUIET)]
        for baseline, noisy in itertools.product(_BASELINE_SPREADS, counts)
    ]


@functools.lru_cache(maxsize=1024)
def detectable_errors(freedom: int, critical: float) -> float:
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
