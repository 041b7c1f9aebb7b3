"""A confusion matrix, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.files import write_csv
from gbgm_jax.pictures.figures import new_figure
from gbgm_jax.pictures.saving import save_figure

FILES = ("confusion.csv", "confusion.png")
_MOST_NAMED, _MOST_NUMBERED, _MOST_IN_MATRIX = 60, 20, 2000  # Classes.
_LONGEST_COUNT = 9999  # Larger ones do not fit a cell, which then shows a percentage.


def write_confusion(
    folder: Path,
    true: np.ndarray,
    predicted: np.ndarray,
    class_names: Sequence[str],
    counts: np.ndarray | int = 1,
) -> None:
    """Writes `FILES` into `folder`, unless there are more than 2,000 classes.

    Args:
        folder: It must exist.
        true: Class numbers.
        predicted: What each of those was taken for.
        class_names: The name of each number.
        counts: How often each pair occurred.
    """
    size = len(class_names)
    if size > _MOST_IN_MATRIX:
        return
    matrix = np.zeros((size, size), np.int64)
    np.add.at(matrix, (true, predicted), counts)
    lines = ((name, *row) for name, row in zip(class_names, matrix.tolist(), strict=True))
    write_csv(folder / FILES[0], ("true \\ predicted", *class_names), lines)
    _draw(folder / FILES[1], matrix, class_names)


def _draw(path: Path, matrix: np.ndarray, class_names: Sequence[str]) -> None:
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
            text = f"{shares[row, col]:.0%}" if matrix.max() > _LONGEST_COUNT else matrix[row, col]
            if text != "0%":
                axis.text(col, row, str(text), ha="center", va="center", size=7, color=colour)
    save_figure(figure, path)
