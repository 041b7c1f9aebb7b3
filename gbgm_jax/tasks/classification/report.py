"""What `eval` writes for a classifier: every prediction, and figures by class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data import Source
from gbgm_jax.data.resize import Resizer
from gbgm_jax.files import write_csv
from gbgm_jax.pictures.figures import new_figure, picture_sheet, save_figure
from gbgm_jax.tasks.classification.scores import class_counts, share
from gbgm_jax.tasks.commands import write_columns
from gbgm_jax.trees import HostArrays

FILES = ("per_class.csv", "predictions.csv", "confusion.csv", "confusion.png", "mistakes.png")
_MOST_MISTAKES = 28
_MOST_NAMED, _MOST_NUMBERED, _MOST_IN_MATRIX = 60, 20, 2000  # Classes.


def write_report(
    folder: Path, statistics: HostArrays, source: Source, class_names: Sequence[str]
) -> None:
    """Writes the tables and the confusion matrix into `folder`, for all of `source`."""
    labels, predicted, size = statistics["label"], statistics["top_classes"][:, 0], len(class_names)
    by_image = {
        "path": [source.name(index) for index in range(len(source))],
        "label": [class_names[number] for number in labels],
        "predicted": [class_names[number] for number in predicted],
    }
    write_columns(
        folder / "predictions.csv", {**by_image, "probability": statistics["probability"]}
    )

    counts, guesses, correct = class_counts(statistics, size)
    by_class = {
        "count": counts,
        "correct": correct,
        "accuracy": share(correct, counts),
        "precision": share(correct, guesses),
    }
    write_columns(folder / "per_class.csv", {"class": class_names, **by_class})

    if size <= _MOST_IN_MATRIX:
        matrix = np.bincount(labels * size + predicted, minlength=size**2).reshape(size, size)
        lines = ((name, *row) for name, row in zip(class_names, matrix.tolist(), strict=True))
        write_csv(folder / "confusion.csv", ("true \\ predicted", *class_names), lines)
        _draw_confusion(folder / "confusion.png", matrix, class_names)


def draw_mistakes(
    folder: Path,
    statistics: HostArrays,
    source: Source,
    class_names: Sequence[str],
    resizer: Resizer,
) -> None:
    """Draws the most confident mistakes, as the network saw them, if there are any."""
    labels, predicted = statistics["label"], statistics["top_classes"][:, 0]
    chances, wrong = statistics["probability"], np.flatnonzero(labels != predicted)
    worst = wrong[np.argsort(-chances[wrong], kind="stable")][:_MOST_MISTAKES].tolist()
    pictures = [resizer(source.read(index, resizer.source_side)[0]) for index in worst]
    titles = [
        [
            f"{chances[index]:.0%} {class_names[predicted[index]]}",
            f"label: {class_names[labels[index]]}",
            Path(source.name(index)).name,
        ]
        for index in worst
    ]
    if worst:
        save_figure(picture_sheet(pictures, titles), folder / "mistakes.png")


def _draw_confusion(path: Path, matrix: np.ndarray, class_names: Sequence[str]) -> None:
    size = len(matrix)
    inches = float(np.clip(3 + 0.25 * size, 5, 12))
    figure = new_figure((inches + 1, inches), dpi=130, layout="constrained")
    axis = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    figure.colorbar(
        axis.imshow(shares, cmap="Blues", vmin=0, vmax=1),
        shrink=0.7,
        label="share of the true class",
    )
    axis.set(xlabel="predicted", ylabel="true")
    if size <= _MOST_NAMED:
        short = [name[:24] for name in class_names]
        axis.set_xticks(range(size), short, rotation=90, fontsize=8, parse_math=False)
        axis.set_yticks(range(size), short, fontsize=8, parse_math=False)
    if size <= _MOST_NUMBERED:
        for row, col in zip(*np.nonzero(matrix), strict=True):
            colour = "white" if shares[row, col] > 0.5 else "black"
            axis.text(
                col, row, str(matrix[row, col]), ha="center", va="center", size=7, color=colour
            )
    save_figure(figure, path)
