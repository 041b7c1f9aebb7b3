"""A study's report as Markdown, CSV, LaTeX and a plot. Names stay text in each."""

import dataclasses
import re
from pathlib import Path

from matplotlib.figure import Figure

from gbgm_jax.files import write_atomically, write_csv
from gbgm_jax.pictures.figures import save_figure
from gbgm_jax.study.plan import Outcome
from gbgm_jax.study.summary import Finding, Summary

REPORT_FILES = ("report.md", "report.csv", "report.tex", "report.png", "runs.csv")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # Special after a row's end.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}
_COLOURS = {"better": "#0072b2", "worse": "#d55e00"}


def write_reports(folder: Path, summary: Summary) -> None:
    """Writes `summary` into `folder`, as `REPORT_FILES`."""
    write_atomically(folder / "report.md", markdown(summary).encode())
    write_atomically(folder / "report.tex", latex(summary).encode())
    rows = [_numbers(finding) for finding in summary.findings]
    write_csv(folder / "report.csv", list(rows[0]), (_cells(*row.values()) for row in rows))
    fields = [field.name for field in dataclasses.fields(Outcome) if field.name != "copies"]
    runs = (_cells(*(getattr(outcome, name) for name in fields)) for outcome in summary.outcomes)
    write_csv(folder / "runs.csv", fields, runs)
    save_figure(plot(summary), folder / "report.png")


def _cells(*values: object) -> list[object]:
    return ["" if v is None else f"{v:.6f}" if isinstance(v, float) else v for v in values]


def _numbers(finding: Finding) -> dict[str, object]:
    """Scores as fractions, as in `result.json`."""
    gap = finding.difference
    return {
        "method": finding.method,
        "runs": len(finding.finished),
        "mean": finding.mean("score"),
        "deviation": finding.deviation,
        "difference": gap and gap.mean,
        "low": gap and gap.low,
        "high": gap and gap.high,
        "detectable": gap and gap.detectable,
        "verdict": finding.verdict,
        "masked_fraction": finding.mean("masked_fraction"),
        "parameters": finding.finished[0].parameters if finding.finished else None,
        "step_seconds": finding.mean("step_seconds"),
        "paper": finding.paper,
    }


def table(summary: Summary) -> list[list[str]]:
    """The header and a row for each method."""
    rows, scale = [], summary.scale
    for finding in summary.findings:
        gap, mean, deviation = finding.difference, finding.mean("score"), finding.deviation
        score = "" if mean is None else f"{scale * mean:.2f}"
        row = {
            "Method": finding.method,
            "Verdict": finding.verdict,
            "Runs": f"{len(finding.finished)}/{summary.seeds}",
            f"{summary.metric}, {summary.unit}": score
            + ("" if deviation is None else f" ± {scale * deviation:.2f}"),
            "Difference": f"{scale * gap.mean:+.2f}" if gap else "",
            "Interval": f"{scale * gap.low:+.2f} to {scale * gap.high:+.2f}" if gap else "",
            "Detectable": f"{scale * gap.detectable:.2f}" if gap else "",
            "Removed": f"{finding.mean('masked_fraction'):.1%}" if score else "",
            "Parameters": f"{finding.finished[0].parameters:,}" if score else "",
            "Step, ms": f"{1000 * (finding.mean('step_seconds') or 0):.1f}" if score else "",
        }
        if any(other.paper for other in summary.findings):
            row["Paper"] = finding.paper
        rows.append(row)
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown_text(text: str) -> str:
    # An underscore inside a word is no markup, and is in most of our names.
    special = r"[\\`*\[\]<>|&~$!#]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, lambda match: "\\" + match[0], _one_line(text))


def markdown_table(summary: Summary) -> str:
    """A study's table, padded so that it reads well in a terminal too.

    Args:
        summary: From `compare`.

    Returns:
        Markdown, with a row for each method.
    """
    rows = [list(map(_markdown_text, row)) for row in table(summary)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    words, numbers = widths[:2], widths[2:]  # Words go to the left, and numbers to the right.
    rows.insert(1, ["-" * width for width in words] + [":".rjust(width, "-") for width in numbers])
    lines = []
    for row in rows:
        cells = [*map(str.ljust, row[:2], words), *map(str.rjust, row[2:], numbers)]
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


def markdown(summary: Summary) -> str:
    """The whole report, with its notes and its plot."""
    notes = "".join(f"- {_markdown_text(note)}\n" for note in summary.notes)
    picture = "![Differences from the baseline, with their intervals](report.png)"
    return f"# {_markdown_text(summary.title)}\n\n{markdown_table(summary)}\n{notes}\n{picture}\n"


def _latex_text(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def latex(summary: Summary) -> str:
    """The table for a paper, with the notes as its caption."""
    rows = table(summary)
    header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        rf"\caption{{{_latex_text(' '.join([summary.title + '.', *summary.notes]))}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{ll{'r' * (len(rows[0]) - 2)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def plot(summary: Summary) -> Figure:
    """Each method's difference from the baseline, with its interval and its single seeds."""
    baseline, *others = summary.findings
    scale, unit = summary.scale, summary.unit.replace("%", "points")
    figure = Figure((8, 1.5 + 0.45 * len(others)), dpi=140, layout="constrained")
    axis = figure.subplots()
    axis.axvline(0, color="black", linewidth=0.8)
    before = {outcome.seed: outcome.score for outcome in baseline.finished}
    for place, finding in enumerate(others):
        pairs = ((outcome.score, before.get(outcome.seed)) for outcome in finding.finished)
        points = [scale * (a - b) for a, b in pairs if a is not None and b is not None]
        axis.plot(points, [place + 0.22] * len(points), "|", color="0.55", markersize=5)
        if gap := finding.difference:
            colour = _COLOURS.get(gap.verdict, "0.25")
            reach = scale * (gap.high - gap.mean)
            axis.errorbar(scale * gap.mean, place, xerr=reach, fmt="o", color=colour, capsize=3)
    places = range(len(others))
    axis.set_yticks(places, [_one_line(f.method)[:40] for f in others], parse_math=False)
    axis.set_ylim(len(others) - 0.5, -0.5)
    verdicts = axis.secondary_yaxis("right")
    verdicts.set_yticks(places, [finding.verdict for finding in others], fontsize=8)
    axis.set_xlabel(
        f"{summary.metric} minus {_one_line(baseline.method)[:40]}, in {unit}\n"
        f"bars: joint {100 * summary.confidence:g}% intervals; ticks: single seeds",
        parse_math=False,
    )
    axis.set_title(summary.title, parse_math=False)
    return figure
