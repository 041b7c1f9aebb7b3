"""A study's tables, as rows of text below a header, for every format."""

from collections.abc import Sequence

from gbgm_jax.study.comparisons import Comparison
from gbgm_jax.study.statistics import Difference
from gbgm_jax.study.summary import Summary


def methods(summary: Summary) -> list[list[str]]:
    """A row for each method."""
    rows, metric = [], summary.settings.metric
    for finding in summary.findings:
        mean, deviation = finding.mean("score"), finding.deviation
        score = "" if mean is None else metric.written(mean)
        spread = "" if deviation is None else f" ± {metric.written(deviation)}"
        row = {
            "Method": finding.method,
            "Verdict": finding.verdict,
            "Runs": f"{len(finding.finished)}/{summary.seeds}",
            metric.heading: score + spread,
            **_difference(summary, finding.difference),
            "Removed": f"{finding.mean('masked_fraction'):.1%}" if score else "",
            "Parameters": f"{finding.finished[0].parameters:,}" if score else "",
            "Step, ms": f"{1000 * (finding.mean('step_seconds') or 0):.1f}" if score else "",
        }
        if any(other.paper for other in summary.findings):
            row["Paper"] = finding.paper
        rows.append(row)
    return _under_header(rows)


def comparisons(summary: Summary, chosen: Sequence[Comparison]) -> list[list[str]]:
    """A row for each of the `chosen` comparisons."""
    rows = [
        {"Method": one.method, "Against": one.against, "Verdict": one.verdict}
        | _difference(summary, one.difference)
        for one in chosen
    ]
    return _under_header(rows)


def _difference(summary: Summary, gap: Difference | None) -> dict[str, str]:
    cells, metric = (
        dict.fromkeys(("Difference", "Interval", "Detectable", "Limit"), ""),
        summary.settings.metric,
    )
    if not gap:
        return cells
    mean, low, high = (metric.written(end, signed=True) for end in (gap.mean, gap.low, gap.high))
    values = (mean, f"{low} to {high}", metric.written(gap.detectable), gap.limit)
    return dict(zip(cells, values, strict=True))


def _under_header(rows: Sequence[dict[str, str]]) -> list[list[str]]:
    return [list(rows[0]), *(list(row.values()) for row in rows)]
