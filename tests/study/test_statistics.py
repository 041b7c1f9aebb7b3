import csv

import numpy as np
import pytest
from scipy import stats

from experiments.calibration import SETTINGS
from gbgm_jax.study.comparisons import planned_pairs
from gbgm_jax.study.precision import Stop, stop_for
from gbgm_jax.study.statistics import Difference, Paired, differences
from tests.helpers import ROOT


def against_the_first(scores, **options):
    pairs = [Paired((m, 0), scores[m] - scores[0]) for m in range(1, len(scores))]
    return differences(pairs, **options)


def simulated(rng, spreads, seeds, gains=0.0):
    """Methods that share each seed's luck."""
    own = rng.normal(size=(len(spreads), seeds)) * np.array(spreads)[:, None]
    own[1:] += np.reshape(gains, (-1, 1))
    return own + rng.normal(80, 5, seeds)


def test_one_comparison_is_scipys_paired_test():
    baseline, scores = both = simulated(np.random.default_rng(0), (1, 1), 5)
    (gap,) = against_the_first(both)
    assert (gap.low, gap.high) == pytest.approx(
        stats.ttest_rel(scores, baseline).confidence_interval()
    )


@pytest.mark.parametrize(
    ("spreads", "seeds"),
    [((1,) * 5, 5), ((3, 1, 1, 1), 5), ((1, 1, 1, 1, 30, 30), 5), ((1, 1, 1, 3), 2)],
)
def test_all_intervals_hold_whatever_the_spreads(spreads, seeds):
    rng, held = np.random.default_rng(0), []
    for _ in range(3000):
        gaps = against_the_first(simulated(rng, spreads, seeds))
        held.append(all(gap.low <= 0 <= gap.high for gap in gaps))
    assert np.mean(held) > 0.95 - 0.012


@pytest.mark.parametrize(
    ("spreads", "seeds"), [((1, 1), 3), ((1, 1, 1.5, 2, 3), 5), ((1,) * 9, 20)]
)
def test_a_gain_called_detectable_is_found_80_percent_of_the_time(spreads, seeds):
    rng, found = np.random.default_rng(0), []
    for _ in range(2500):
        gains = [gap.detectable for gap in against_the_first(simulated(rng, spreads, seeds))]
        found += [gap.low > 0 for gap in against_the_first(simulated(rng, spreads, seeds, gains))]
    assert np.mean(found) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize("name", ["100 images", "1,000 images", "1,000 images in 200 groups"])
def test_intervals_cover_seeds_and_images_together(name):
    held, found = SETTINGS[name].rates(400)
    assert 0.95 <= held < 0.999
    assert found == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("least", [3, 5])
def test_adding_seeds_for_a_precision_keeps_the_rate(least):
    rng, held, counts = np.random.default_rng(0), [], set()
    for _ in range(1500):
        scores = simulated(rng, (0, 1), 20)

        def gaps_at(seeds, scores=scores):
            return against_the_first(scores[:, :seeds], adding_seeds=True)

        seeds = stop_for(0.7, least, 20, gaps_at).seeds
        counts.add(seeds)
        held.append(gaps_at(seeds)[0].low <= 0 <= gaps_at(seeds)[0].high)
    assert len(counts) > 10
    assert np.mean(held) > 0.95 - 0.012


@pytest.mark.parametrize(
    ("gaps_at", "stop"),
    [
        (lambda n: [Difference(0, 8 / n, 0, 0)], Stop(10, "was reached")),
        (lambda n: [Difference(0, 99 / n, 0, 0)], Stop(20, "needs more than study.max_seeds")),
        (lambda n: [Difference(0, 1 / n, 2, 0)], Stop(7, "needs more evaluation images")),
        (lambda n: None if n > 6 else [Difference(0, 9, 0, 0)], Stop(7)),
    ],
)
def test_why_a_study_stops(gaps_at, stop):
    assert stop_for(1.0, 5, 20, gaps_at) == stop


def test_one_wild_method_does_not_blunt_the_others():
    scores = simulated(np.random.default_rng(0), (1, 1, 1, 1, 1000), 5)
    for wild, calm in zip(against_the_first(scores), against_the_first(scores[:4]), strict=False):
        assert wild.reach < 4 * calm.reach


def test_the_stored_small_study_detects_two_points():
    with (ROOT / "tests/study/small_cifar_runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    methods = list(dict.fromkeys(row["method"] for row in rows))
    scores = np.array([[float(r["score"]) for r in rows if r["method"] == m] for m in methods])
    numbered = [tuple(map(methods.index, pair)) for pair in planned_pairs(methods)]
    gaps = differences([Paired((a, b), scores[a] - scores[b]) for a, b in numbered])
    assert np.median([gap.detectable for gap in gaps[: len(methods) - 1]]) <= 0.02


def test_one_image_under_both_of_two_seeds_is_no_evidence():
    (gap,) = against_the_first(np.array([[0.7, 0.8], [0.8, 0.9]]), resolution=0.1, rounded=True)
    assert gap.low < 0
