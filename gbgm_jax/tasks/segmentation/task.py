"""Segmentation as a task."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax import models
from gbgm_jax.data import DataOptions, Dataset, Examples, FileSource, Source, Splits
from gbgm_jax.data.datasets import is_tfds, tfds_layouts
from gbgm_jax.data.decode.label_maps import IGNORED
from gbgm_jax.data.layouts import kinds
from gbgm_jax.data.layouts.mask_folders import list_mask_folders
from gbgm_jax.data.scenes import SCENE_CLASSES, open_scenes
from gbgm_jax.errors import require
from gbgm_jax.models.heads.segmenter import upsample
from gbgm_jax.options import Value
from gbgm_jax.tasks.commands import Prediction, write_columns
from gbgm_jax.tasks.image_task import ImageTask
from gbgm_jax.tasks.segmentation.canvas import Canvas
from gbgm_jax.tasks.segmentation.options import SegmentationOptions
from gbgm_jax.tasks.segmentation.predictions import overlay, write_segmentations
from gbgm_jax.tasks.segmentation.scores import class_totals, pixel_counts, predicted_labels
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables


class Segmentation(ImageTask):
    """A class for each pixel."""

    model: models.Segmenter
    options: SegmentationOptions
    options_class = SegmentationOptions
    metric = Metric("miou")
    other_metrics = (Metric("pixel_accuracy"),)
    takes = ("data.ignore_zero", "model.dropout", "train.label_smoothing")
    crops = ("pad", "scaled", "none")
    report_files = ("per_class.csv",)
    predict_flags = ("out",)
    reads = kinds.MASKS
    suggested_config = "finetune_deeplab"

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits:
        if options.source == "sample":
            return open_scenes(), SCENE_CLASSES
        if is_tfds(options.source):
            return tfds_layouts().list_tfds_masks(options, class_names)
        return list_mask_folders(options, class_names)

    @staticmethod
    def classes_in(label: np.ndarray) -> list[int]:
        return np.setdiff1d(label, [IGNORED]).tolist()

    def create_network(self, name: str, **options: Value) -> models.Segmenter:
        dropout = self.settings.model.dropout
        return models.create_segmenter(name, len(self.class_names), dropout=dropout, **options)

    @property
    def canvas(self) -> Canvas:
        data = self.settings.data
        room_for_a_photo = 32 * math.ceil(4 * data.image_size / (3 * 32))
        return Canvas(
            data.image_size,
            self.options.eval_size or room_for_a_photo,
            self.augmentation.fill,
            data.interpolation,
            self.settings.augment.scale_for("scaled"),
        )

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        def make(index: int, rng: np.random.Generator | None) -> HostArrays:
            return self.canvas(*dataset.train.read(index), rng)

        train = Examples(len(dataset.train), make, random=self.canvas.scale is not None)
        return train, self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        whole = dataclasses.replace(self.canvas, scale=None)

        def make(index: int, rng: np.random.Generator | None) -> HostArrays:
            return whole(source.read(index)[0]) | {"index": np.array(index, np.int32)}

        return Examples(len(source), make, finish=functools.partial(self._counts, source))

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        rows, cols = jnp.indices(example["labels"].shape, sparse=True)
        inside = (rows < example["extent"][0]) & (cols < example["extent"][1])
        # One more, in bytes, makes an ignored label zero, which is what the geometry fills with.
        maps = jnp.stack([example["labels"] + 1, inside], -1, dtype=jnp.uint8)
        labels, valid = jnp.unstack(self.augmentation.follow(augment_key, maps), axis=-1)
        image = self.augmentation(augment_key, example["image"])[0]
        return self.masked_inputs(mask_key, image, valid > 0, progress) | {"labels": labels - 1}

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        coarse, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        labels = inputs["labels"]
        logits, counted = upsample(coarse, labels.shape[1:]), labels != IGNORED
        targets = jax.nn.one_hot(labels, self.model.num_classes)
        targets = optax.smooth_labels(targets, self.settings.train.label_smoothing)
        total = optax.softmax_cross_entropy(logits, targets).sum(where=counted)
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(total, counted.sum(dtype=jnp.float32), metrics, model_state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        """The coarse logits, which the host brings to each image's own size."""
        logits = self.apply_to_images(variables, batch["image"])
        # Between its neighbours, a class can win only if its best beats every other's worst.
        best = nn.max_pool(logits, (3, 3), padding="SAME")
        worst = -nn.max_pool(-logits, (3, 3), padding="SAME")
        return {
            "logits": logits.transpose(0, 3, 1, 2),
            "contenders": (best >= worst.max(3, keepdims=True)).any((1, 2)),
            "extent": batch["extent"] * (logits.shape[1] / batch["image"].shape[1]),
            "index": batch["index"],
        }

    def _counts(self, source: Source, statistics: HostArrays) -> HostArrays:
        image, labels = source.read(int(statistics["index"]))
        predicted = predicted_labels(statistics, image.size)
        finite = {"finite": np.array(np.isfinite(statistics["logits"]).all())}
        return pixel_counts(labels, predicted, self.model.num_classes) | finite

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        correct, true, iou = class_totals(statistics)
        require(true.any(), "every pixel of the evaluation masks is ignored")
        return {
            "miou": float(np.nanmean(iou)) if statistics["finite"].all() else np.nan,
            "pixel_accuracy": float(correct.sum() / true.sum()),
            "count": len(statistics["true"]),
        }

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        return class_totals(per_image)[2]

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        correct, true, iou = class_totals(statistics)
        columns = {"pixels": true, "correct": correct, "iou": iou}
        write_columns(folder / "per_class.csv", {"class": self.class_names, **columns})

    def predict(self, job: Prediction) -> None:
        source = job.readable(FileSource.unlabelled(job.paths))
        folder = job.out or job.folder / "predictions"
        rows = job.statistics(self.examples_of(source))
        written = write_segmentations(folder, self.class_names, source, rows)
        job.print_table(("path", "mask", "overlay"), written)

    def preview_rows(self, inputs: HostArrays, seen: HostArrays) -> HostArrays:
        return {"labels": overlay(inputs["unmasked"], inputs["labels"])} | seen
