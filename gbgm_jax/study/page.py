"""A study's report as one HTML page that needs no other file. Every name in it is escaped."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from pathlib import Path

import numpy as np

from gbgm_jax.augment.degrading import CORRUPTIONS
from gbgm_jax.config import read
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.options import Use
from gbgm_jax.pictures.curves import learning_curves
from gbgm_jax.pictures.saving import as_html, image_tag
from gbgm_jax.study import inputs, plots, tables
from gbgm_jax.study.notes import FAVOURED
from gbgm_jax.study.plan import method_folder, run_folder
from gbgm_jax.study.summary import Finding, Summary
from gbgm_jax.train.run_folder import RunFolder

_MOST_CLASSES = 30
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(summary: Summary, workdir: Path) -> str:
    """The page for the study in `workdir`, which has this `summary`."""
    sections = {
        "Differences": _differences(summary),
        "The sweep": [as_html(plots.swept(summary), "Scores by value")] if summary.sweep else [],
        "Every method against every other": _pairs(summary),
        "Other scores": _other_scores(summary),
        "Learning curves": _curves(summary),
        "Differences by class": _classes(summary, workdir),
        "Robustness": _robustness(summary),
        "What each method does to the images": _inputs(summary, workdir),
        "Data and settings": _making(summary, workdir),
    }
    style = resources.files("gbgm_jax.study").joinpath("page.css").read_text("utf-8")
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        *(_tag("title", summary.title), f"<style>{style}</style>", _tag("h1", summary.title)),
        _tag("p", summary.headline, ' class="headline"'),
    ]
    for title, parts in sections.items():
        lines += [_tag("h2", title), *parts] if parts else []
    return "\n".join([*lines, "</html>\n"])


def for_a_notebook(summary: Summary) -> str:
    """The verdict, the differences and the learning curves, in the notebook's own style."""
    headline = f"<p>{_tag('strong', summary.headline)}</p>"
    return "\n".join([headline, *_differences(summary), *_curves(summary)])


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(str(text))}</{name}>"


def _table(rows: Iterable[Sequence[str]], words: int = 1, tints: np.ndarray | None = None) -> str:
    """The first `words` columns are text. `tints`, from -1 to 1, colour the cells after them."""
    lines = []
    for at, row in enumerate(rows):
        cells = []
        for column, text in enumerate(row):
            attributes = ' class="number"' * (column >= words)
            if tints is not None and at and column >= words:
                tint = float(np.nan_to_num(tints[at - 1, column - words]))
                colour = plots.COLOURS["better" if tint > 0 else "worse"]
                attributes += f' style="background:{colour}{round(100 * abs(tint)):02x}"'
            cells.append(_tag("td" if at else "th", text, attributes))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return '<div class="wide"><table>\n' + "\n".join(lines) + "\n</table></div>"


def _differences(summary: Summary) -> list[str]:
    parts = [
        as_html(plots.differences(summary), "Differences, with their intervals"),
        _table(tables.methods(summary), words=2),
    ]
    if summary.controls:
        parts.append(_table(tables.comparisons(summary, summary.controls), words=3))
    return [*parts, "<ul>", *(_tag("li", note) for note in summary.notes), "</ul>"]


def _pairs(summary: Summary) -> list[str]:
    if len(summary.pairs) < 2:
        return []
    advice = (
        f"These {len(summary.pairs)} intervals hold together, so you may pick any of them after "
        "seeing the results. That makes them wider than those above."
    )
    table = _table(tables.comparisons(summary, summary.pairs), words=3)
    return [f"<details>{_tag('summary', advice)}{table}</details>"]


def _score_table(summary: Summary, names: Sequence[str]) -> str:
    metrics = [summary.settings.task_class.metric_named(name) for name in names]
    rows = [["Method", *(metric.heading for metric in metrics)]]
    for finding in summary.findings:
        means = (one.written(plots.mean_score(finding, one.name)) for one in metrics)
        rows.append([finding.method, *means])
    return _table(rows)


def _other_scores(summary: Summary) -> list[str]:
    task, measured = summary.settings.task_class, _measured(summary)
    metrics = (task.metric, *task.other_metrics)
    names = [one.name for one in metrics if one.name in measured and not one.degraded]
    advice = "These are means over seeds. For a verdict on one of them, set study.metric."
    return [_score_table(summary, names), _tag("p", advice)] if len(names) > 1 else []


def _measured(summary: Summary) -> set[str]:
    return {name for outcome in summary.outcomes for name in outcome.scores}


def _curves(summary: Summary) -> list[str]:
    logs = {one.method: [outcome.log for outcome in one.finished] for one in summary.findings}
    if not any(logs.values()):
        return []
    logged = summary.settings.metric
    if not any(f"eval/{logged.name}" in row for one in summary.outcomes for row in one.log):
        logged = summary.settings.task_class.metric
    advice = "Each line is a mean over seeds. Masks and mixed labels raise the training loss."
    figure = learning_curves(logs, logged.name, logged.scale)
    return [as_html(figure, "Loss and score by epoch"), _tag("p", advice)]


def _class_means(finding: Finding, baseline: Finding, classes: int) -> np.ndarray:
    """The mean difference for each class, over the seeds that both methods have."""
    before = {one.seed: one.assessment.by_class for one in baseline.finished if one.assessment}
    paired = [one for one in finding.finished if one.seed in before]
    gaps = [one.assessment.by_class - before[one.seed] for one in paired if one.assessment]
    if not gaps:
        return np.full(classes, np.nan)
    return np.ma.masked_invalid(gaps).mean(0).filled(np.nan)


def _classes(summary: Summary, workdir: Path) -> list[str]:
    baseline, *others = summary.findings
    if not any(one.assessment and len(one.assessment.by_class) for one in baseline.finished):
        return []
    names = _first_runs(summary, workdir)[baseline.method].record()["class_names"]
    metric = summary.settings.task_class.metric
    gaps = np.stack([_class_means(finding, baseline, len(names)) for finding in others], 1)
    sizes = np.nan_to_num(np.abs(gaps)).max(1)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    rows = [["Class", *(finding.method for finding in others)]]
    rows += [[names[c], *(metric.written(gap, signed=True) for gap in gaps[c])] for c in shown]
    advice = (
        f"Each cell is a class's {metric.name} minus that under {baseline.method}. A class has few "
        "images, so take these as leads and not as verdicts."
    )
    if len(shown) < len(names):
        advice += f" They are the {len(shown)} of {len(names):,} classes that differ the most."
    tints = metric.sign * gaps[shown] / (sizes.max() or 1)
    return [_tag("p", advice), _table(rows, tints=tints)]


def _robustness(summary: Summary) -> list[str]:
    main = summary.settings.task_class.metric.name
    names = [f"{main}_{kind}" for kind in ("occlusion", "corruption", *CORRUPTIONS)]
    if names[0] not in _measured(summary):
        return []
    figure = as_html(plots.occlusion(summary), "Scores under occlusion")
    advice = f"Every run sees the same degraded images. {FAVOURED}"
    return [figure, _score_table(summary, names), _tag("p", advice)]


def _inputs(summary: Summary, workdir: Path) -> list[str]:
    parts = []
    for finding in summary.findings:
        path = method_folder(finding.method, workdir) / inputs.FILE
        if path.exists():
            picture = image_tag(path.read_bytes(), "png", f"Training images under {finding.method}")
            parts.append(f"<figure>{_tag('figcaption', finding.method)}{picture}</figure>")
    advice = (
        "These are the first images of the first batch, as the network gets them. A method may "
        "leave some as they are, and a second row holds MaskAnyNet's reuse images."
    )
    return [_tag("p", advice), *parts] if parts else []


def _first_runs(summary: Summary, workdir: Path) -> dict[str, RunFolder]:
    """The first finished run of each method that has one."""
    firsts = (finding.finished[0] for finding in summary.findings if finding.finished)
    return {one.method: run_folder(one.method, one.seed, workdir) for one in firsts}


def _making(summary: Summary, workdir: Path) -> list[str]:
    settings, keys = summary.settings, declared_keys()
    rows = [["Setting", "Value"], ["data", Path(settings.data.source).name]]
    if runs := _first_runs(summary, workdir):
        record = next(iter(runs.values())).record()
        examples, versions = record["examples"], record["versions"]
        rows += [
            ["images", f"{examples['train']:,} to train on, {examples['eval']:,} to score"],
            ["classes", str(len(record["class_names"]))],
            ["device", f"{record['device']} {record.get('dtype', '')}"],
            ["versions", ", ".join(f"{name} {number}" for name, number in versions.items())],
        ]
    rows.append(["seeds", f"{settings.seed} to {settings.seed + summary.seeds - 1}"])
    firsts = {name: read(run.config()).deciding() for name, run in runs.items()}
    shared = firsts.get(summary.findings[0].method, settings.deciding())

    def shown(key: str, value: object) -> str:  # The page is made to be passed on.
        is_path = Use.PATH in keys[key].use and os.path.isabs(str(value))
        return Path(str(value)).name if is_path else str(value)

    rows += [
        [key, shown(key, value)]
        for key, value in shared.items()
        if value != keys[key].default and key != "seed"
    ]
    own = [["Method", "Differs from the baseline in"]]
    for method, values in list(firsts.items())[1:]:
        changed = [
            f"{k}={shown(k, v)}" for k, v in values.items() if k != "seed" and shared.get(k) != v
        ]
        own.append([method, ", ".join(changed)])
    advice = _tag("p", "These are the baseline's settings. Any that is not listed has its default.")
    return [advice, _table(rows, words=2), _table(own, words=2)]
