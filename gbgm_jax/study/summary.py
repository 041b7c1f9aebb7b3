"""A study's findings, before they take any format."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.statistics import POWER, Difference, paired_difference


@dataclasses.dataclass(frozen=True)
class Finding:
    """One method. Its statistics are None until enough of its runs have finished."""

    method: str
    finished: Sequence[Outcome]
    difference: Difference | None
    verdict: str
    paper: str

    def mean(self, field: str) -> float | None:
        """The mean over the finished runs of this `field` of `Outcome`."""
        values = [getattr(outcome, field) for outcome in self.finished]
        return float(np.mean(values)) if values else None

    @property
    def deviation(self) -> float | None:
        scores = np.array([outcome.score for outcome in self.finished])
        return float(scores.std(ddof=1)) if len(scores) > 1 else None


@dataclasses.dataclass(frozen=True)
class Summary:
    """A study's `findings` for each method, in the `unit` of its `metric`, and every run."""

    title: str
    metric: str
    unit: str
    seeds: int
    confidence: float
    findings: Sequence[Finding]
    outcomes: Sequence[Outcome]
    notes: Sequence[str]

    @property
    def scale(self) -> int:
        """From a stored score to one in `unit`."""
        return 100 if self.unit == "%" else 1


def summarise(settings: Settings, outcomes: Sequence[Outcome]) -> Summary:
    """The findings of a study with these `settings`. The first of `outcomes` is the baseline's."""
    study, metric = settings.study, settings.task_class.metric
    methods = list(dict.fromkeys(outcome.method for outcome in outcomes))
    scores: dict[str, dict[int, float]] = {method: {} for method in methods}  # By seed.
    for outcome in outcomes:
        if outcome.score is not None:
            scores[outcome.method][outcome.seed] = outcome.score
    baseline, count = scores[methods[0]], max(outcome.count for outcome in outcomes)
    findings = []
    for method in methods:
        own = [outcome for outcome in outcomes if outcome.method == method]
        seeds = [seed for seed in scores[method] if seed in baseline]
        difference, verdict = None, "baseline" if method == methods[0] else "too few runs to say"
        if method != methods[0] and len(seeds) > 1:
            difference = paired_difference(
                [scores[method][seed] for seed in seeds],
                [baseline[seed] for seed in seeds],
                comparisons=len(methods) - 1,
                confidence=study.confidence,
                resolution=1 / count if metric.counts_images else 0,
                higher_is_better=metric.higher_is_better,
            )
            verdict = difference.verdict
        if failed := sum(bool(outcome.failure) for outcome in own):
            verdict += f"; {failed} failed"
        finished = [outcome for outcome in own if outcome.score is not None]
        paper = str((study.paper or {}).get(method, ""))
        findings.append(Finding(method, finished, difference, verdict, paper))
    source = settings.data.source.rstrip("/").rpartition("/")[2]
    title, notes = f"{settings.model.name} on {source}", _notes(settings, methods, outcomes, count)
    return Summary(
        title, metric.name, metric.unit, study.seeds, study.confidence, findings, outcomes, notes
    )


def _notes(
    settings: Settings, methods: Sequence[str], outcomes: Sequence[Outcome], count: int
) -> list[str]:
    comparisons, percent = len(methods) - 1, 100 * settings.study.confidence
    notes = [
        f"Differences are from {methods[0]}, paired by seed, on the last step's weights. The "
        f"intervals hold together with {percent:g}% confidence (Student's t, "
        f"with Bonferroni's correction for {comparisons} comparison{'s' * (comparisons > 1)}).",
        f"Detectable is the gain that a study like this one finds {POWER:.0%} of the time. No "
        "detectable difference does not rule out a gain inside the interval; more seeds narrow it.",
    ]
    if count:
        notes.append(
            f"The intervals cover the variation between seeds on these {count:,} evaluation "
            "images, and not what other images would give."
        )
    for copies in sorted({outcome.copies for outcome in outcomes} - {""}):
        notes.append(
            f"{copies.capitalize()}, which flatters every score. The check command lists them."
        )
    if not settings.task_class.metric.higher_is_better:
        notes.append("A lower score is better.")
    notes += settings.own.study_notes()
    if settings.data.tuning:
        notes.append(
            "These images were held out of the training set, for choosing settings. Confirm the "
            "choice with data.tuning=false and fresh seeds."
        )
    if settings.study.paper:
        notes.append("The paper's figures are its authors', from their own full-size runs.")
    if waiting := sum(o.score is None and not o.failure for o in outcomes):
        notes.append(f"{waiting} of {len(outcomes)} runs have not finished.")
    failures = (outcome for outcome in outcomes if outcome.failure)
    return notes + [
        f"Failed, and left out: {o.method}, seed {o.seed}: {o.failure}" for o in failures
    ]
