"""What `eval` writes for a classifier: every prediction, and figures by class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gbgm_jax.data import Source
from gbgm_jax.data.resize import Resizer
from gbgm_jax.data.sources import names_of
from gbgm_jax.pictures import confusion
from gbgm_jax.pictures.figures import picture_sheet
from gbgm_jax.pictures.saving import save_figure
from gbgm_jax.tasks.classification.scores import class_counts
from gbgm_jax.tasks.commands import write_columns
from gbgm_jax.tasks.task import share
from gbgm_jax.trees import HostArrays

FILES = ("per_class.csv", "predictions.csv", *confusion.FILES, "mistakes.png")
_MOST_MISTAKES = 28


def write_report(
    folder: Path, statistics: HostArrays, source: Source, class_names: Sequence[str]
) -> None:
    """Writes the tables and the confusion matrix into `folder`, for all of `source`."""
    labels, predicted, size = statistics["label"], statistics["top_classes"][:, 0], len(class_names)
    by_image = {
        "path": names_of(source),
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

    confusion.write_confusion(folder, labels, predicted, class_names)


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
    pictures = [resizer.read(source, index) for index in worst]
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
