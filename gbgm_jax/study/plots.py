"""A study's plots."""

import numpy as np
from matplotlib.figure import Figure

from gbgm_jax.augment.degrading import OCCLUSIONS, PERCENTS_HIDDEN
from gbgm_jax.pictures.curves import add_legend, draw_line
from gbgm_jax.pictures.figures import plain_label
from gbgm_jax.study import sweep
from gbgm_jax.study.summary import Finding, Summary

COLOURS = {"better": "#0072b2", "worse": "#d55e00"}


def differences(summary: Summary) -> Figure:
    """Each planned comparison's difference, with its interval and its single seeds."""
    planned, metric, baseline = summary.planned, summary.settings.metric, summary.findings[0].method
    figure = Figure((9, 1.5 + 0.42 * len(planned)), dpi=140, layout="constrained")
    axis = figure.subplots()
    axis.axvline(0, color="black", linewidth=0.8)
    labels = []
    for place, one in enumerate(planned):
        points = np.multiply(one.by_seed, metric.scale)
        axis.plot(points, [place + 0.22] * len(points), "|", color="0.55", markersize=5)
        if gap := one.difference:
            mean, reach = metric.scale * gap.mean, metric.scale * gap.reach
            colour = COLOURS.get(one.verdict, "0.25")
            axis.errorbar(mean, place, xerr=reach, fmt="o", color=colour, capsize=3)
        against = f"\nminus {plain_label(one.against)}" * (one.against != baseline)
        labels.append(plain_label(one.method) + against)
    if summary.controls:
        axis.axhline(len(summary.findings) - 1.5, color="0.7", linewidth=0.8, linestyle=":")
    axis.set_yticks(range(len(planned)), labels, fontsize=9)
    axis.set_ylim(len(planned) - 0.5, -0.5)
    verdicts = [f.verdict for f in summary.findings[1:]] + [c.verdict for c in summary.controls]
    axis.secondary_yaxis("right").set_yticks(range(len(planned)), verdicts, fontsize=8)
    unit = f", in {metric.unit.replace('%', 'points')}" * bool(metric.unit)
    axis.set_xlabel(
        f"{plain_label(metric.name)} minus {plain_label(baseline)}{unit}\n"
        f"bars: joint {100 * summary.confidence:g}% intervals; ticks: single seeds"
    )
    axis.set_title(plain_label(summary.title, 80))
    return figure


def mean_score(finding: Finding, name: str) -> float:
    """The mean of the score of this `name`, over the runs that have it; NaN if none has."""
    scores = [outcome.scores[name] for outcome in finding.finished if name in outcome.scores]
    return float(np.mean(scores)) if scores else np.nan


def occlusion(summary: Summary) -> Figure:
    """Each method's main score as more of the image is hidden, for each kind of occlusion."""
    metric = summary.settings.task_class.metric
    figure = Figure((9, max(3.4, 0.2 * len(summary.findings))), dpi=140, layout="constrained")
    axes = figure.subplots(1, len(OCCLUSIONS), sharey=True)
    for axis, kind in zip(axes, OCCLUSIONS, strict=True):
        names = [metric.name, *(f"{metric.name}_{kind}_{hidden}" for hidden in PERCENTS_HIDDEN)]
        for place, finding in enumerate(summary.findings):
            scores = [metric.scale * mean_score(finding, name) for name in names]
            draw_line(axis, [0, *PERCENTS_HIDDEN], scores, place)
        axis.set_xlabel(f"% hidden by {'one box' if kind == 'box' else 'random blocks'}")
    axes[0].set_ylabel(metric.heading)
    add_legend(figure, axes[0], [finding.method for finding in summary.findings])
    return figure


def swept(summary: Summary) -> Figure:
    """Each method's score on held-out images at each value of a sweep. Its choice has a ring."""
    assert summary.sweep is not None
    study, metric = summary.settings.study, summary.sweep.settings.metric
    curves, values = sweep.curves(summary.sweep), study.swept_values
    numeric = all(type(value) in (int, float) for value in values)
    places = {str(value): value if numeric else place for place, value in enumerate(values)}
    order = sorted(places, key=places.__getitem__)
    baseline = summary.sweep.findings[0]
    if sweep.AT not in baseline.method:
        curves = {baseline.method: dict.fromkeys(order, baseline), **curves}
    figure = Figure((9, 3.8), dpi=140, layout="constrained")
    axis, xs = figure.subplots(), [places[value] for value in order]
    for place, by_value in enumerate(curves.values()):
        means = [metric.scale * mean_score(by_value[value], metric.name) for value in order]
        draw_line(axis, xs, means, place)
    add_legend(figure, axis, list(curves))
    for line, (method, by_value) in zip(list(axis.lines), curves.items(), strict=True):
        for value, finding in by_value.items():
            x, colour = places[value], line.get_color()
            seeds = [metric.scale * one.scores[metric.name] for one in finding.finished]
            axis.plot([x] * len(seeds), seeds, "_", color=colour, alpha=0.5)
            if str((study.chosen or {}).get(method)) == value:
                axis.plot(x, np.mean(seeds), "o", color=colour, fillstyle="none", markersize=12)
    if numeric and xs[0] > 0 and xs[-1] >= 30 * xs[0]:
        axis.set_xscale("log")
        axis.minorticks_off()
    axis.set_xticks(xs, list(map(plain_label, order)))
    axis.set_xlabel(f"{plain_label(study.swept_key, 60)}\nrings: chosen; ticks: single seeds")
    axis.set_ylabel(f"{plain_label(metric.heading)}, on held-out images")
    return figure
