"""A study's report as a page, Markdown, CSV, LaTeX and plots. Names stay text in each."""

import re
from pathlib import Path

from gbgm_jax.files import write_atomically, write_csv
from gbgm_jax.pictures.saving import save_figure
from gbgm_jax.study import plots, tables
from gbgm_jax.study.page import page
from gbgm_jax.study.statistics import Difference
from gbgm_jax.study.summary import Finding, Summary

REPORT_FILES = (
    *("report.html", "report.md", "report.csv", "report.tex", "report.png"),
    *("runs.csv", "pairs.csv", "sweep.png"),
)
_OF_A_RUN = (
    *("method", "seed", "score", "failure", "count"),
    *("parameters", "masked_fraction", "step_seconds"),
)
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


def write_reports(folder: Path, summary: Summary) -> None:
    """Writes `summary` into `folder`, as `REPORT_FILES`."""
    write_atomically(folder / "report.md", markdown(summary).encode())
    write_atomically(folder / "report.tex", latex(summary).encode())
    rows = [_numbers(finding) for finding in summary.findings]
    write_csv(folder / "report.csv", list(rows[0]), (_cells(*row.values()) for row in rows))
    runs = (_cells(*(getattr(one, name) for name in _OF_A_RUN)) for one in summary.outcomes)
    write_csv(folder / "runs.csv", _OF_A_RUN, runs)
    rows = [
        {"family": family, "method": one.method, "against": one.against}
        | _interval(one.difference)
        | {"verdict": one.verdict}
        for family, members in (("planned", summary.planned), ("all", summary.pairs))
        for one in members
    ]
    write_csv(folder / "pairs.csv", list(rows[0]), (_cells(*row.values()) for row in rows))
    save_figure(plots.differences(summary), folder / "report.png")
    if summary.sweep:
        save_figure(plots.swept(summary), folder / "sweep.png")
    write_atomically(folder / "report.html", page(summary, folder).encode(errors="replace"))


def _interval(gap: Difference | None) -> dict[str, object]:
    return {
        "difference": gap and gap.mean,
        "low": gap and gap.low,
        "high": gap and gap.high,
        "detectable": gap and gap.detectable,
    }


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
        **_interval(gap),
        "verdict": finding.verdict,
        "masked_fraction": finding.mean("masked_fraction"),
        "parameters": finding.finished[0].parameters if finding.finished else None,
        "step_seconds": finding.mean("step_seconds"),
        "paper": finding.paper,
        "limit": gap and gap.limit,
    }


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
    return _markdown_table(tables.methods(summary), 2)


def findings_in_markdown(summary: Summary) -> str:
    """A study's table, then that of the methods against their controls, and its verdict."""
    parts = [markdown_table(summary)]
    if summary.controls:
        parts.append(_markdown_table(tables.comparisons(summary, summary.controls), 3))
    return "\n".join([*parts, _markdown_text(summary.headline) + "\n"])


def _markdown_table(table: list[list[str]], left: int) -> str:
    """The first `left` columns are words, and the others are numbers that go to the right."""
    rows = [list(map(_markdown_text, row)) for row in table]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    words, numbers = widths[:left], widths[left:]
    rows.insert(1, ["-" * width for width in words] + [":".rjust(width, "-") for width in numbers])
    lines = []
    for row in rows:
        cells = [*map(str.ljust, row[:left], words), *map(str.rjust, row[left:], numbers)]
        lines.append(f"| {' | '.join(cells)} |\n")
    return "".join(lines)


def markdown(summary: Summary) -> str:
    """The whole report, with its notes and its plot."""
    notes = "".join(f"- {_markdown_text(note)}\n" for note in summary.notes)
    picture = "![Differences from the baseline, with their intervals](report.png)"
    title, findings = _markdown_text(summary.title), findings_in_markdown(summary)
    return f"# {title}\n\n{findings}\n{notes}\n{picture}\n"


def _latex_text(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def latex(summary: Summary) -> str:
    """The table for a paper, with the notes as its caption."""
    rows = tables.methods(summary)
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
