"""A study's verdict in a sentence, and the notes on how to read it."""

from collections.abc import Sequence

import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.study.comparisons import TOO_FEW, Comparison, resampled_units
from gbgm_jax.study.critical import POWER
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.precision import Stop

FAVOURED = (
    "A method that trains on the test's own kind of occlusion or corruption is favoured by that "
    "test: block masks by the blocks, Cutout and CutMix by the box, and policies by the contrast."
)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def headline(settings: Settings, with_baseline: Sequence[Comparison]) -> str:
    """The verdicts of the methods' comparisons `with_baseline`, as one sentence."""
    metric, baseline = settings.metric, with_baseline[0].against
    by_verdict: dict[str, list[str]] = {"better": [], "worse": []}
    for one in with_baseline:
        name = one.method
        if one.difference and one.verdict in ("better", "worse"):
            name += f" ({metric.scale * one.difference.mean:+.{metric.decimals}f})"
        by_verdict.setdefault(one.verdict, []).append(name)
    clauses = []
    for verdict, names in by_verdict.items():
        many = len(names) > 1
        if verdict == TOO_FEW:
            verb = "have" if many else "has"
        elif verdict.startswith("no "):
            verb = "show" if many else "shows"
        else:
            verb = "are" if many else "is"
        if names:
            clauses.append(f"{_listed(names)} {verb} {verdict}")
    return f"Against {baseline}, by {metric.name}: {'; '.join(clauses)}."


def notes(
    settings: Settings, outcomes: Sequence[Outcome], planned: Sequence[Comparison], stop: Stop
) -> list[str]:
    """Sentences on a study with these `settings`, `outcomes` and `planned` comparisons."""
    study, metric, count = settings.study, settings.metric, len(planned)
    weights = "best epoch's" if settings.train.keep_best else "last step's"
    holding = f"The {count} intervals hold together" if count > 1 else "The interval holds"
    lines = [
        f"Differences are from {planned[0].against}, paired by seed, on the {weights} weights. "
        f"{holding} with {100 * study.confidence:g}% confidence.",
        *_coverage(settings, outcomes, planned),
        f"Detectable is the gain that a study like this one finds {POWER:.0%} of the time. No "
        "detectable difference does not rule out a gain inside the interval.",
    ]
    if stop.reason:
        asked = metric.in_words(study.precision)
        lines.append(
            f"The study stopped at {stop.seeds} seeds. A precision of {asked} {stop.reason}."
        )
    for copies in sorted({outcome.copies for outcome in outcomes} - {""}):
        lines.append(
            f"{copies.capitalize()}, which flatters every score. The check command lists them."
        )
    for fix in sorted({fix for outcome in outcomes for fix in outcome.outdated_by}):
        lines.append(
            f"These runs are from before a fix to {fix}, so new ones would score otherwise."
        )
    if not metric.higher_is_better:
        lines.append("A lower score is better.")
    if metric.degraded:
        lines.append(FAVOURED)
    lines += settings.own.study_notes()
    for method, value in (study.chosen or {}).items():
        lines.append(
            f"{method} has {study.swept_key}={value}, which was chosen on held-out training "
            "images and under other seeds."
        )
    if settings.data.tuning:
        lines.append(
            "These images were held out of the training set, for choosing settings. Confirm the "
            "choice with data.tuning=false and fresh seeds."
        )
    if study.paper:
        lines.append("The paper's figures are its authors', from their own full-size runs.")
    if waiting := sum(outcome.is_waiting for outcome in outcomes):
        lines.append(f"{waiting} of {len(outcomes)} runs have not finished.")
    failures = (outcome for outcome in outcomes if outcome.failure)
    return lines + [
        f"Failed, and left out: {o.method}, seed {o.seed}: {o.failure}" for o in failures
    ]


def _coverage(
    settings: Settings, outcomes: Sequence[Outcome], planned: Sequence[Comparison]
) -> list[str]:
    """What the intervals cover, and what would narrow them."""
    metric, count = settings.metric, max(outcome.count for outcome in outcomes)
    gaps = [one.difference for one in planned if one.difference]
    if not (units := resampled_units(outcomes, metric.name)):
        lacking = any(o.score is not None and not o.assessment for o in outcomes)
        remedy = " Some runs have no per-image results; compare without --report-only adds them."
        covered = (
            f"The intervals cover the variation between seeds on these {count:,} evaluation "
            f"images, and not what other images would give.{remedy * lacking}"
        )
        return [covered] if count else []
    groups = f", drawn as {units:,} whole groups" * (units < count)
    lines = [f"The intervals cover both the seeds and the choice of {count:,} images{groups}."]
    if gaps:
        now, at_best = (
            metric.in_words(float(f"{metric.scale * np.median(reaches):.2g}"))
            for reaches in ([gap.reach for gap in gaps], [gap.for_images for gap in gaps])
        )
        by_images = 2 * sum(gap.limit == "images" for gap in gaps) > len(gaps)
        advice = "The seeds limit this study, so more of them would help."
        if by_images:
            advice = "The evaluation images limit this study, so more seeds would help little."
        lines.append(
            f"{advice} A typical interval reaches {now} to each side, and endless seeds would "
            f"bring that to about {at_best}."
        )
    return lines
