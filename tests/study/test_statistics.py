import numpy as np
import pytest
from scipy import stats

from gbgm_jax.study.statistics import paired_difference


def simulated(rng, seeds, gain):
    """A method and its baseline, which share each seed's luck."""
    luck = rng.normal(0.8, 0.02, seeds)
    return luck + rng.normal(gain, 0.004, seeds), luck + rng.normal(0, 0.004, seeds)


def test_one_comparison_is_scipys_paired_test():
    scores, baseline = simulated(np.random.default_rng(0), 5, 0.01)
    gap = paired_difference(scores, baseline)
    assert (gap.low, gap.high) == pytest.approx(
        stats.ttest_rel(scores, baseline).confidence_interval()
    )


@pytest.mark.parametrize("comparisons", [1, 4])
def test_all_intervals_cover_the_truth_at_their_stated_rate(comparisons):
    rng, covered = np.random.default_rng(0), []
    for _ in range(3000):
        baseline = rng.normal(0.8, 0.004, 5)
        methods = rng.normal(0.81, 0.004, (comparisons, 5))
        gaps = [paired_difference(scores, baseline, comparisons) for scores in methods]
        covered.append(all(gap.low <= 0.01 <= gap.high for gap in gaps))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(("seeds", "comparisons"), [(3, 1), (5, 4), (20, 8)])
def test_a_gain_called_detectable_is_found_80_percent_of_the_time(seeds, comparisons):
    rng, found = np.random.default_rng(0), []
    for _ in range(2500):
        gain = paired_difference(*simulated(rng, seeds, 0), comparisons).detectable
        found.append(
            paired_difference(*simulated(rng, seeds, gain), comparisons).verdict == "better"
        )
    assert np.mean(found) == pytest.approx(0.8, abs=0.025)


def test_verdicts():
    scores = np.array([0.81, 0.8, 0.83])
    assert paired_difference(scores, scores).verdict == "no detectable difference"
    assert paired_difference(scores - [0.1, 0.11, 0.1], scores).verdict == "worse"


def test_one_image_under_both_of_two_seeds_is_no_evidence():
    gap = paired_difference([0.8, 0.9], [0.7, 0.8], resolution=0.1)
    assert gap.verdict == "no detectable difference"
