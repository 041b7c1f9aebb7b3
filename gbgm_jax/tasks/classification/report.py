"""What `eval` writes: the scores, and each task's figures by class and by image."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gbgm_jax.data import Source
from gbgm_jax.files import write_csv, write_json
from gbgm_jax.pictures.figures import save_figure
from gbgm_jax.tasks.detection.scores import class_scores
from gbgm_jax.tasks.segmentation.task import class_totals
from gbgm_jax.tasks.tampering.scores import GROUP, by_page
from gbgm_jax.trees import Batch

REPORT_FILES = (
    "metrics.json",
    "per_class.csv",
    "per_image.csv",
    "predictions.csv",
    "confusion.csv",
    "confusion.png",
)
_MOST_NAMED, _MOST_NUMBERED, _MOST_IN_MATRIX = 60, 20, 2000  # Classes.


def write_report(
    folder: Path,
    task: str,
    summary: dict[str, Any],
    statistics: Batch,
    source: Source,
    class_names: Sequence[str],
) -> None:
    write_json(folder / "metrics.json", summary)
    if task == "classification":
        _classifier_report(folder, statistics, source, class_names)
    elif task == "segmentation":
        correct, true, iou = class_totals(statistics)
        columns = {"class": class_names, "pixels": true, "correct": correct, "iou": iou}
        _write_columns(folder / "per_class.csv", columns)
    elif task == "detection":
        columns = {"class": class_names, **class_scores(statistics, len(class_names))}
        _write_columns(folder / "per_class.csv", columns)
    else:
        columns = by_page(statistics) if task == "tampering" else statistics
        columns = {key: column for key, column in columns.items() if not key.startswith(GROUP)}
        paths = [source.name(index) for index in range(len(source))]
        _write_columns(folder / "per_image.csv", {"path": paths} | columns)


def _write_columns(path: Path, columns: Mapping[str, Any]) -> None:
    def cell(value: Any) -> Any:
        if not isinstance(value, np.floating):
            return value
        return "" if np.isnan(value) else f"{value:.6f}"

    rows = (list(map(cell, row)) for row in zip(*columns.values(), strict=True))
    write_csv(path, list(columns), rows)


def _classifier_report(
    folder: Path, statistics: Batch, source: Source, class_names: Sequence[str]
) -> None:
    labels, predicted = statistics["label"], statistics["top_classes"][:, 0]
    rows = zip(labels, predicted, statistics["probability"], strict=True)
    write_csv(
        folder / "predictions.csv",
        ("path", "label", "predicted", "probability"),
        (
            (source.name(index), class_names[label], class_names[guess], f"{probability:.6f}")
            for index, (label, guess, probability) in enumerate(rows)
        ),
    )
    header = ("class", "count", "correct", "accuracy", "precision")
    write_csv(folder / "per_class.csv", header, _class_rows(labels, predicted, class_names))
    size = len(class_names)
    if size <= _MOST_IN_MATRIX:
        matrix = np.bincount(labels * size + predicted, minlength=size**2).reshape(size, size)
        lines = ((name, *counts) for name, counts in zip(class_names, matrix.tolist(), strict=True))
        write_csv(folder / "confusion.csv", ("true \\ predicted", *class_names), lines)
        save_figure(_confusion_figure(matrix, class_names), folder / "confusion.png")


def _class_rows(
    labels: np.ndarray, predicted: np.ndarray, class_names: Sequence[str]
) -> Iterator[tuple[object, ...]]:
    counts, guesses, hits = (
        np.bincount(values, minlength=len(class_names))
        for values in (labels, predicted, labels[labels == predicted])
    )
    for name, count, guessed, correct in zip(class_names, counts, guesses, hits, strict=True):
        shares = (f"{correct / total:.6f}" if total else "" for total in (count, guessed))
        yield name, count, correct, *shares


def _confusion_figure(matrix: np.ndarray, class_names: Sequence[str]) -> Figure:
    size = len(matrix)
    inches = float(np.clip(3 + 0.25 * size, 5, 12))
    figure = Figure((inches + 1, inches), dpi=130, layout="constrained")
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
    return figure
