"""A study's findings, before they take any format."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.statistics import POWER, Difference, paired_difference

_ACCURACIES = ("top1", "top5")  # These move in steps of one image.


@dataclasses.dataclass(frozen=True)
class Finding:
    """One method. Its statistics are None until enough of its runs have finished."""

    method: str
    finished: Sequence[Outcome]
    difference: Difference | None
    verdict: str
    paper: str

    def mean(self, field: str) -> float | None:
        values = [getattr(outcome, field) for outcome in self.finished]
        return float(np.mean(values)) if values else None

    @property
    def deviation(self) -> float | None:
        scores = np.array([outcome.score for outcome in self.finished])
        return float(scores.std(ddof=1)) if len(scores) > 1 else None


@dataclasses.dataclass(frozen=True)
class Summary:
    title: str
    metric: str
    seeds: int
    confidence: float
    findings: Sequence[Finding]
    outcomes: Sequence[Outcome]
    notes: Sequence[str]

    @property
    def unit(self) -> str:
        return "dB" if self.metric == "psnr" else "%"

    @property
    def scale(self) -> int:
        """From a stored score to one in `unit`."""
        return 100 if self.unit == "%" else 1


def summarise(config: ConfigDict, metric: str, outcomes: Sequence[Outcome]) -> Summary:
    """The first method is the baseline."""
    study = config.study
    methods = list(dict.fromkeys(outcome.method for outcome in outcomes))
    scores = {(o.method, o.seed): o.score for o in outcomes if o.score is not None}
    count = max(outcome.count for outcome in outcomes)
    findings = []
    for method in methods:
        own = [outcome for outcome in outcomes if outcome.method == method]
        seeds = [
            o.seed for o in own if (method, o.seed) in scores and (methods[0], o.seed) in scores
        ]
        difference, verdict = None, "baseline" if method == methods[0] else "too few runs to say"
        if method != methods[0] and len(seeds) > 1:
            paired = ([scores[name, seed] for seed in seeds] for name in (method, methods[0]))
            resolution = 1 / count if metric in _ACCURACIES else 0
            difference = paired_difference(
                next(paired), next(paired), len(methods) - 1, study.confidence, resolution
            )
            verdict = difference.verdict
        if failed := sum(bool(outcome.failure) for outcome in own):
            verdict += f"; {failed} failed"
        finished = [outcome for outcome in own if outcome.score is not None]
        paper = str((study.paper or {}).get(method, ""))
        findings.append(Finding(method, finished, difference, verdict, paper))
    source = config.data.source.rstrip("/").rpartition("/")[2]
    title = f"{config.model.name} on {source}"
    notes = _notes(config, methods, outcomes, count)
    return Summary(title, metric, study.seeds, study.confidence, findings, outcomes, notes)


def _notes(
    config: ConfigDict, methods: Sequence[str], outcomes: Sequence[Outcome], count: int
) -> list[str]:
    comparisons = len(methods) - 1
    notes = [
        f"Differences are from {methods[0]}, paired by seed, on the last step's weights. The "
        f"intervals hold together with {100 * config.study.confidence:g}% confidence (Student's t, "
        f"with Bonferroni's correction for {comparisons} comparison{'s' * (comparisons > 1)}).",
        f"Detectable is the gain that a study like this one finds {POWER:.0%} of the time. No "
        "detectable difference does not rule out a gain inside the interval; more seeds narrow it.",
    ]
    if count:
        notes.append(
            f"The intervals cover the variation between seeds on these {count:,} evaluation "
            "images, and not what other images would give."
        )
    if config.task == "reconstruction":
        own = config.reconstruction
        notes.append(
            f"Every model is scored on the same {own.eval_mask} masks, over the "
            f"{own.eval_ratio:.0%} of patches that they hide."
        )
    if config.data.tuning:
        notes.append(
            "These images were held out of the training set, for choosing settings. Confirm the "
            "choice with data.tuning=false and fresh seeds."
        )
    if config.study.paper:
        notes.append("The paper's figures are its authors', from their own full-size runs.")
    if waiting := sum(o.score is None and not o.failure for o in outcomes):
        notes.append(f"{waiting} of {len(outcomes)} runs have not finished.")
    failures = (outcome for outcome in outcomes if outcome.failure)
    return notes + [
        f"Failed, and left out: {o.method}, seed {o.seed}: {o.failure}" for o in failures
    ]
