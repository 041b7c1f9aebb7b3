"""Plots of lines: learning curves, and precision against recall."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gbgm_jax.pictures.figures import new_figure, plain_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Rows = Sequence[Mapping[str, float]]  # One run's log.
# Okabe and Ito's colours, which readers with any colour blindness can tell apart.
_COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")
_DASHES = ("-", "--", ":", "-.")
_MOST_DOTS = 25


def draw_line(axis: Axes, x: Sequence[float], y: Sequence[float], place: int) -> None:
    """Draws the line of the method at this `place`, which looks the same in every plot."""
    turn, colour = divmod(place, len(_COLOURS))
    style, dot = _DASHES[turn % len(_DASHES)], "o" if len(x) <= _MOST_DOTS else ""
    axis.plot(
        x, y, color=_COLOURS[colour], linestyle=style, marker=dot, markersize=3, linewidth=1.3
    )
    axis.grid(alpha=0.25)


def add_legend(figure: Figure, axis: Axes, names: Sequence[str]) -> None:
    """Names the first lines of `axis`, beside the plots."""
    lines, labels = axis.lines[: len(names)], list(map(plain_label, names))
    figure.legend(lines, labels, loc="outside right upper", fontsize=8, frameon=False)


def precision_curves(recalls: np.ndarray, precisions: Mapping[str, np.ndarray]) -> Figure:
    """Each class's `precisions` at these `recalls`, by its name. Of many, it names none."""
    named = len(precisions) <= len(_COLOURS) * len(_DASHES)
    figure = new_figure((8, 5.5), dpi=140, layout="constrained")
    axis = figure.subplots()
    lines = {"mean": np.mean(list(precisions.values()), 0)}
    for name, values in precisions.items():
        if named:
            lines[f"{name} ({values.mean():.2f})"] = values
    for place, values in enumerate(lines.values()):
        draw_line(axis, recalls.tolist(), values.tolist(), place)
    if not named:
        axis.plot(recalls, np.transpose(list(precisions.values())), "0.8", linewidth=0.5, zorder=1)
    axis.set(xlabel="recall", ylabel="precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    add_legend(figure, axis, list(lines))
    return figure


def learning_curves(methods: Mapping[str, Sequence[Rows]], metric: str, scale: float) -> Figure:
    """The training loss and the evaluation score by epoch.

    Args:
        methods: The logs of each method's runs, which are averaged.
        metric: The score's name.
        scale: A factor on the score.

    Returns:
        A figure of two plots, or of one if the runs were scored only once.
    """
    panels = {"train/loss": ("training loss", 1.0)}
    logs = [rows for runs in methods.values() for rows in runs]
    if any(sum(f"eval/{metric}" in row for row in rows) > 1 for rows in logs):
        panels[f"eval/{metric}"] = (f"{metric} on the evaluation images", scale)
    figure = new_figure((9, max(3.4, 0.2 * len(methods))), dpi=140, layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axis, (key, (label, factor)) in zip(axes, panels.items(), strict=True):
        for place, runs in enumerate(methods.values()):
            by_epoch: dict[float, list[float]] = {}
            for row in (row for rows in runs for row in rows if key in row):
                by_epoch.setdefault(row.get("epoch", 0.0), []).append(factor * row[key])
            epochs = sorted(by_epoch)
            draw_line(axis, epochs, [float(np.mean(by_epoch[epoch])) for epoch in epochs], place)
        axis.set(xlabel="epoch", ylabel=plain_label(label, 60))
    if len(methods) > 1:
        add_legend(figure, axes[0], list(methods))
    return figure
