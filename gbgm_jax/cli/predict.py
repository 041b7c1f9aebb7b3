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
from gbgm_jax.data.layouts.folders import image_paths
from gbgm_jax.data.layouts.pages import PageSource
from gbgm_jax.data.loader import stack, unstack
from gbgm_jax.data.sources import FileSource, Source
from gbgm_jax.errors import require
from gbgm_jax.files import as_text
from gbgm_jax.progress import say
from gbgm_jax.tasks import Classification, Reconstruction, Segmentation, Tampering
from gbgm_jax.train.trained import Trained
from gbgm_jax.trees import Batch

_SETTABLE = (
    *("data.skip_unreadable", "reconstruction.eval_mask", "reconstruction.eval_ratio"),
    *("segmentation.eval_size", "tampering.eval_size"),
    *("detection.min_score", "detection.nms_iou", "detection.max_detections"),
)


def run(arguments: Namespace) -> None:
    paths = image_paths(arguments.paths)
    trained = trained_model(arguments, _SETTABLE)
    if isinstance(trained.task, Reconstruction):
        _draw_reconstructions(arguments, trained)
        return
    require(not arguments.against, "--against is for reconstruction")
    source: Source = FileSource.unlabelled(paths)
    if isinstance(trained.task, Tampering):
        trained.config.tampering.eval_passes = 0  # Saving a page again would weaken the evidence.
        trained, source = trained.rebuilt(), PageSource.unlabelled(paths)
    if "data.skip_unreadable" in arguments.overrides and trained.config.data.skip_unreadable:
        source, _ = readable(source, trained.config.data.workers)
    rows = _statistics(trained, source)
    if not isinstance(trained.task, Classification):
        _write_pictures(arguments.out or trained.folder / "predictions", trained, source, rows)
        return
    require(not arguments.out, "a classifier's predictions go to standard output, not to --out")
    lines = (
        (source.name(i), trained.class_names[row["top_classes"][0]], f"{row['probability']:.6f}")
        for i, row in enumerate(rows)
    )
    _print(("path", "label", "probability"), lines)


def _write_pictures(folder: Path, trained: Trained, source: Source, rows: Iterable[Batch]) -> None:
    from gbgm_jax.pictures import images as predictions  # noqa: PLC0415 - slow
    from gbgm_jax.tasks.detection import predictions as detections  # noqa: PLC0415 - slow
    from gbgm_jax.tasks.tampering import predictions as suspicions  # noqa: PLC0415 - slow

    if isinstance(task := trained.task, Segmentation):
        lines = predictions.write_segmentations(folder, task, source, rows)
        _print(("path", "mask", "overlay"), lines)
    elif isinstance(task, Tampering):
        header = ("path", "suspected", "mask", "overlay")
        _print(header, suspicions.write_suspicions(folder, source, rows))
    else:
        least = trained.config.detection.min_score
        boxes = detections.write_detections(folder, trained.class_names, source, rows, least)
        _print(("path", "label", "score", "left", "top", "width", "height"), boxes)
        say(f"wrote the pictures and a COCO file to {folder}")


def _statistics(trained: Trained, source: Source) -> Iterator[Batch]:
    examples = dataclasses.replace(trained.task.examples_of(source), finish=None)
    score, variables = evaluator(trained, examples)
    rows = (row for batch in score.batches(variables) for row in unstack(batch))
    return itertools.islice(rows, examples.count)  # The last batch is padded.


def _print(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(as_text, row) for row in rows)


def _draw_reconstructions(arguments: Namespace, first: Trained) -> None:
    from gbgm_jax.pictures import figures  # noqa: PLC0415 - slow to import
    from gbgm_jax.pictures import images as predictions  # noqa: PLC0415 - slow to import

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
