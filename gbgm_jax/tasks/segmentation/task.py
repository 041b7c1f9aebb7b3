"""Segmentation as a task."""

import math
from collections.abc import Sequence
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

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
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.image_task import ImageTask
from gbgm_jax.tasks.segmentation import losses, report, scores
from gbgm_jax.tasks.segmentation.canvas import Canvas
from gbgm_jax.tasks.segmentation.options import SegmentationOptions
from gbgm_jax.tasks.segmentation.predictions import overlay, write_segmentations
from gbgm_jax.tasks.segmentation.scoring import scored_examples
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables

_AUXILIARY_WEIGHT = 0.4


class Segmentation(ImageTask):
    """A class for each pixel."""

    model: models.Segmenter
    options: SegmentationOptions
    options_class = SegmentationOptions
    metric = Metric("miou")
    other_metrics = (Metric("pixel_accuracy"),)
    takes = (
        *("data.ignore_zero", "data.ignore_value", "data.masks", "data.unmasked"),
        *("model.dropout", "train.label_smoothing"),
    )
    crops = ("pad", "scaled", "none")
    report_files = report.FILES
    predict_flags = ("out",)
    reads = kinds.MASKS
    suggested_config = "finetune_deeplab"

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits:
        if options.source == "sample":
            require(options.ignore_value is None, "data.ignore_value does not apply to the sample")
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
        data, scale = self.settings.data, self.settings.augment.scale_for("scaled")
        room_for_a_photo = 32 * math.ceil(4 * data.image_size / (3 * 32))
        return Canvas(
            data.image_size,
            self.options.eval_size or room_for_a_photo,
            self.augmentation.fill,
            data.interpolation,
            scale,
            self.options.shorter_side if scale else None,
        )

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        def make(index: int, rng: np.random.Generator | None) -> HostArrays:
            return self.canvas(*dataset.train.read(index), rng)

        train = Examples(len(dataset.train), make, random=self.canvas.scale is not None)
        return train, self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        windows = self.options.windows or self.canvas.shorter_side is not None
        workers = self.settings.data.workers
        return scored_examples(source, self.canvas, self.model.num_classes, windows, workers)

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
        heads, model_state = self.apply_to_masked(variables, inputs, dropout_key, both_heads=True)
        labels, smoothing = inputs["labels"], self.settings.train.label_smoothing
        logits, *auxiliary = (upsample(coarse, labels.shape[1:]) for coarse in heads)
        terms = {"cross_entropy": losses.cross_entropy(logits, labels, smoothing)}
        if self.options.dice:
            terms["dice_loss"] = self.options.dice * losses.dice(logits, labels)
        if auxiliary:
            second = losses.cross_entropy(auxiliary[0], labels, smoothing)
            terms["auxiliary_loss"] = _AUXILIARY_WEIGHT * second
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        total, pixels = jax.tree.reduce(jnp.add, terms), (labels != IGNORED).sum(dtype=jnp.float32)
        return Loss(total, pixels, metrics, model_state, terms if len(terms) > 1 else {})

    def _logits(self, variables: Variables, images: jax.Array) -> jax.Array:
        logits = self.apply_to_images(variables, images)
        if not self.options.eval_flip:
            return logits
        return (logits + self.apply_to_images(variables, images[:, :, ::-1])[:, :, ::-1]) / 2

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        """The coarse logits, which the host brings to each image's own size."""
        logits = self._logits(variables, batch["image"])
        # Between its neighbours, a class can win only if its best beats every other's worst.
        best = nn.max_pool(logits, (3, 3), padding="SAME")
        worst = -nn.max_pool(-logits, (3, 3), padding="SAME")
        return {
            "logits": logits.transpose(0, 3, 1, 2),
            "contenders": (best >= worst.max(3, keepdims=True)).any((1, 2)),
            "box": batch["box"] * (logits.shape[1] / batch["image"].shape[1]),
            "region": batch["region"],
            "index": batch["index"],
        }

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        return self.scores_of(self.per_image(statistics))

    def per_image(self, statistics: HostArrays) -> HostArrays:
        return scores.per_image(statistics)

    def scores_of(self, per_image: HostArrays) -> dict[str, float]:
        correct, true, iou = scores.class_totals(per_image)
        require(true.any(), "every pixel of the evaluation masks is ignored")
        return {
            "miou": float(np.nanmean(iou)) if per_image["finite"].all() else np.nan,
            "pixel_accuracy": float(correct.sum() / true.sum()),
            "count": len(per_image["true"]),
        }

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        return scores.class_totals(per_image)[2]

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        report.write_report(folder, statistics, source, self.class_names)

    def standalone_inputs(self) -> HostArrays:
        return {"image": np.zeros((*(self.canvas.whole_size,) * 2, 3), np.uint8)}

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        logits = self._logits(variables, batch["image"])
        labels = upsample(logits, batch["image"].shape[1:3]).argmax(-1)
        return {"labels": labels.astype(jnp.uint8), "logits": logits}

    def predict(self, job: Prediction) -> None:
        source = job.readable(FileSource.unlabelled(job.paths))
        folder = job.out or job.folder / "predictions"
        rows = job.statistics(self.examples_of(source))
        written = write_segmentations(folder, self.class_names, source, rows)
        job.print_table(("path", "mask", "overlay"), written)

    def preview_rows(self, inputs: HostArrays, seen: HostArrays) -> HostArrays:
        return {"labels": overlay(inputs["unmasked"], inputs["labels"])} | seen
