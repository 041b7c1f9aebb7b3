"""`gbgm predict`."""

import csv
import dataclasses
import itertools
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from gbgm_jax.cli.options import evaluator, images_to_draw, model_labels, trained_model
from gbgm_jax.data.datasets import readable
from gbgm_jax.data.folders import image_paths
from gbgm_jax.data.loader import Batch, stack, unstack
from gbgm_jax.data.sources import FileSource, Source
from gbgm_jax.errors import require
from gbgm_jax.files import as_text
from gbgm_jax.tasks import Reconstruction, Segmentation
from gbgm_jax.train.trained import Trained

_SCORING_KEYS = ("reconstruction.eval_mask", "reconstruction.eval_ratio")


def run(arguments: Namespace) -> None:
    paths = image_paths(arguments.paths)
    trained = trained_model(
        arguments, ("data.skip_unreadable", "segmentation.eval_size", *_SCORING_KEYS)
    )
    if isinstance(trained.task, Reconstruction):
        _draw_reconstructions(arguments, trained)
        return
    require(not arguments.against, "--against is for reconstruction")
    source: Source = FileSource("", paths, np.zeros(len(paths), np.int32))
    if "data.skip_unreadable" in arguments.overrides and trained.config.data.skip_unreadable:
        source, _ = readable(source, trained.config.data.workers)
    rows = _statistics(trained, source)
    if isinstance(trained.task, Segmentation):
        from gbgm_jax.analysis.predictions import write_segmentations  # noqa: PLC0415 - slow

        folder = arguments.out or trained.folder / "predictions"
        _print(("path", "mask", "overlay"), write_segmentations(folder, trained.task, source, rows))
        return
    require(not arguments.out, "a classifier's predictions go to standard output, not to --out")
    lines = (
        (source.name(i), trained.class_names[row["top_classes"][0]], f"{row['probability']:.6f}")
        for i, row in enumerate(rows)
    )
    _print(("path", "label", "probability"), lines)


def _statistics(trained: Trained, source: Source) -> Iterator[Batch]:
    examples = dataclasses.replace(trained.task.examples_of(source), finish=None)
    score, variables = evaluator(trained, examples)
    rows = (row for batch in score.batches(variables) for row in unstack(batch))
    return itertools.islice(rows, len(source))  # The last batch is padded.


def _print(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(as_text, row) for row in rows)


def _draw_reconstructions(arguments: Namespace, first: Trained) -> None:
    from gbgm_jax.analysis import figures, predictions  # noqa: PLC0415 - slow to import

    out = arguments.out or first.folder / "reconstruction.png"
    figures.check_destination(out)
    paths, task = images_to_draw(arguments), first.task
    assert isinstance(task, Reconstruction)
    batch = stack(
        [{"image": task.resizer.load(p), "index": np.int32(i)} for i, p in enumerate(paths)]
    )
    results = {}
    for label, trained in model_labels(arguments, first).items():
        other = trained.task
        require(
            isinstance(other, Reconstruction)
            and (other.input_size, other.patch) == (task.input_size, task.patch),
            "--against needs an MAE with the same image and patch sizes",
        )
        assert isinstance(other, Reconstruction)
        same_masks = dataclasses.replace(
            other, eval_mask=task.eval_mask, eval_ratio=task.eval_ratio
        )
        results[label] = jax.device_get(jax.jit(same_masks.reconstruct)(trained.variables, batch))
    names = [Path(path).name for path in paths]
    figures.save_figure(predictions.reconstruction_figure(batch["image"], names, results), out)
    print(out)
