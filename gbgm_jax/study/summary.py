"""A study's findings, before they take any format."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.study import comparisons, notes
from gbgm_jax.study.comparisons import Comparison
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.precision import Stop
from gbgm_jax.study.statistics import Difference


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


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """What a study found.

    Attributes:
        settings: The study's.
        seeds: How many seeds each method is to have.
        findings: One for each method, with the baseline first.
        planned: Each method against the baseline, and then against its control.
        pairs: Every method against every other. Their intervals hold together, and so are wider.
        outcomes: Every run.
        headline: The verdict in a sentence.
        notes: How to read it.
        sweep: The study in which the value of an option was chosen, if one was.
    """

    settings: Settings
    seeds: int
    findings: Sequence[Finding]
    planned: Sequence[Comparison]
    pairs: Sequence[Comparison]
    outcomes: Sequence[Outcome]
    headline: str
    notes: Sequence[str]
    sweep: "Summary | None" = None

    def __repr__(self) -> str:
        return self.headline

    def _repr_html_(self) -> str:
        from gbgm_jax.study.page import for_a_notebook  # noqa: PLC0415 - it imports this module

        return for_a_notebook(self)

    @property
    def title(self) -> str:
        source = self.settings.data.source.rstrip("/").rpartition("/")[2]
        return f"{self.settings.model.name} on {source}"

    @property
    def confidence(self) -> float:
        return self.settings.study.confidence

    @property
    def controls(self) -> Sequence[Comparison]:
        """The methods that have a control, against it."""
        return self.planned[len(self.findings) - 1 :]


def summarise(
    settings: Settings, outcomes: Sequence[Outcome], stop: Stop, sweep: Summary | None = None
) -> Summary:
    """The findings of a study with these `settings`. The first of `outcomes` is the baseline's."""
    methods = comparisons.methods_of(outcomes)
    planned = comparisons.compare_pairs(settings, outcomes, comparisons.planned_pairs(methods))
    pairs = comparisons.compare_pairs(settings, outcomes, comparisons.all_pairs(methods))
    findings = []
    for method, found in zip(methods, [None, *planned], strict=False):
        own = [outcome for outcome in outcomes if outcome.method == method]
        verdict = found.verdict if found else "baseline"
        if failed := sum(bool(outcome.failure) for outcome in own):
            verdict += f"; {failed} failed"
        finished = [outcome for outcome in own if outcome.score is not None]
        paper = str((settings.study.paper or {}).get(method, ""))
        findings.append(
            Finding(method, finished, found.difference if found else None, verdict, paper)
        )
    headline = notes.headline(settings, planned[: len(methods) - 1])
    remarks = notes.notes(settings, outcomes, planned, stop)
    return Summary(
        settings, stop.seeds, findings, planned, pairs, outcomes, headline, remarks, sweep
    )
