"""From the runs' outcomes to comparisons between methods, each with its verdict."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.study.methods import control_of
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.statistics import Difference, Paired, differences

Pair = tuple[str, str]  # A method, and the one that it is held against.
TOO_FEW = "too few runs to say"
_USUAL_MARGIN = 0.5  # Points.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A `method` held `against` another. Its `difference` needs two or more paired seeds."""

    method: str
    against: str
    by_seed: Sequence[float]
    difference: Difference | None
    verdict: str


def methods_of(outcomes: Sequence[Outcome]) -> list[str]:
    """The methods, with the baseline first."""
    return list(dict.fromkeys(outcome.method for outcome in outcomes))


def planned_pairs(methods: Sequence[str]) -> list[Pair]:
    """Each of `methods` against the first, and then against its control if that is among them."""
    pairs = [(method, methods[0]) for method in methods[1:]]
    for method in methods[1:]:
        if control_of(method) in methods[1:]:
            pairs.append((method, control_of(method)))
    return pairs


def all_pairs(methods: Sequence[str]) -> list[Pair]:
    """Each of `methods` against each one before it."""
    return [(later, earlier) for earlier, later in itertools.combinations(methods, 2)]


def resampled_units(outcomes: Sequence[Outcome], metric: str) -> int:
    """How many images or groups the intervals can resample; 0 unless every run has those draws."""
    found = [outcome.assessment for outcome in outcomes if outcome.score is not None]
    usable = [one for one in found if one and metric in one.resampled]
    if not usable or len(usable) < len(found):
        return 0
    units = usable[0].units
    alike = all(np.array_equal(one.units, units) for one in usable)
    return int(units.max()) + 1 if alike and units.any() else 0


def compare_pairs(
    settings: Settings, outcomes: Sequence[Outcome], pairs: Sequence[Pair]
) -> list[Comparison]:
    """The `pairs` of a study with these `settings` and `outcomes`, as one family."""
    metric, methods = settings.metric, methods_of(outcomes)
    units = resampled_units(outcomes, metric.name)
    runs: dict[str, dict[int, Outcome]] = {method: {} for method in methods}  # By seed.
    for outcome in outcomes:
        if outcome.score is not None:
            runs[outcome.method][outcome.seed] = outcome

    def paired(method: str, against: str) -> Paired:
        seeds = [seed for seed in runs[method] if seed in runs[against]]
        both = [[runs[name][seed] for seed in seeds] for name in (method, against)]
        scores = np.array([[one.score for one in side] for side in both], float)
        draws = None
        if units:
            sides = [
                [o.assessment.resampled[metric.name] for o in side if o.assessment] for side in both
            ]
            draws = np.subtract(*sides)
        return Paired((methods.index(method), methods.index(against)), scores[0] - scores[1], draws)

    samples = {pair: paired(*pair) for pair in pairs}
    usable = {pair: sample for pair, sample in samples.items() if len(sample.by_seed) > 1}
    found: dict[Pair, Difference] = {}
    if usable:
        count = max(outcome.count for outcome in outcomes)
        gaps = differences(
            list(usable.values()),
            settings.study.confidence,
            units=units,
            resolution=1 / count if metric.unit == "%" and count else 0.0,
            rounded=metric.counts_images,
            adding_seeds=bool(settings.study.precision),
        )
        found = dict(zip(usable, gaps, strict=True))
    return [
        Comparison(
            *pair, one.by_seed.tolist(), found.get(pair), _verdict(settings, found.get(pair))
        )
        for pair, one in samples.items()
    ]


def _verdict(settings: Settings, gap: Difference | None) -> str:
    metric, margin = settings.metric, settings.study.margin
    if gap is None:
        return TOO_FEW
    if not gap.low <= 0 <= gap.high:
        return "better" if metric.sign * gap.mean > 0 else "worse"
    if margin is None:
        margin = _USUAL_MARGIN if metric.unit == "%" else 0.0
    if metric.scale * (abs(gap.mean) + gap.reach) < margin:
        return f"equivalent within {metric.in_words(margin)}"
    return "no detectable difference"
