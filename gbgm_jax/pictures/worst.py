"""A sheet of the images that a model does worst on, with the truth beside the prediction."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbgm_jax.pictures.figures import new_figure, plain_label
from gbgm_jax.pictures.saving import save_figure

FILE, MOST = "worst.png", 8
_PAIRS_ACROSS, _CELL_INCHES, _TITLE_INCHES = 2, 3.2, 0.3
_LEGEND_COLUMNS, _MOST_IN_LEGEND = 8, 40


class Pair(NamedTuple):
    """The image called `name`, drawn with its `truth` and its `prediction`, and what is `wrong`."""

    name: str
    truth: np.ndarray
    prediction: np.ndarray
    wrong: str


def worst_first(errors: np.ndarray) -> list[int]:
    """The images to draw, given each one's `errors`. One with none is left out."""
    order = np.argsort(-errors, kind="stable")[:MOST]
    return order[errors[order] > 0].tolist()


def draw_worst(folder: Path, pairs: Sequence[Pair], legend: Mapping[str, np.ndarray]) -> None:
    """Writes `FILE` into `folder`, if there are any `pairs`. `legend` has uint8 colours by name."""
    if not pairs:
        return
    across = min(_PAIRS_ACROSS, len(pairs))
    rows, named = math.ceil(len(pairs) / across), list(legend)[:_MOST_IN_LEGEND]
    aspect = np.clip(np.median([len(one.truth) / one.truth.shape[1] for one in pairs]), 0.3, 1.5)
    height = rows * (_CELL_INCHES * aspect + _TITLE_INCHES)
    height += _TITLE_INCHES * math.ceil(len(named) / _LEGEND_COLUMNS)
    figure = new_figure((2 * across * _CELL_INCHES, height), dpi=130, layout="constrained")
    axes = figure.subplots(rows, 2 * across, squeeze=False).reshape(-1, 2)
    for axis in axes.ravel():
        axis.set_axis_off()
    for (left, right), pair in zip(axes, pairs, strict=False):
        left.imshow(pair.truth)
        left.set_title(plain_label(f"Truth: {Path(pair.name).name}"), fontsize=9)
        right.imshow(pair.prediction)
        right.set_title(plain_label(f"Prediction: {pair.wrong}"), fontsize=9)
    if named:
        dots = [axes[0, 0].plot([], "s", color=legend[name] / 255)[0] for name in named]
        labels, columns = [plain_label(name, 20) for name in named], _LEGEND_COLUMNS // 2 * across
        figure.legend(dots, labels, loc="outside lower center", ncols=columns, frameon=False)
    save_figure(figure, folder / FILE)
