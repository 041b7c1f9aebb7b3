"""Semantic segmentation (MaskAnyNet, Table 8)."""

import dataclasses
import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict
from PIL import Image

from gbgm_jax import models
from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.layouts.label_maps import IGNORED
from gbgm_jax.data.loader import Examples
from gbgm_jax.errors import require
from gbgm_jax.models.heads.segmenter import upsample
from gbgm_jax.tasks.image_task import ImageTask, shared_parts
from gbgm_jax.tasks.segmentation.canvas import Canvas
from gbgm_jax.tasks.task import Loss
from gbgm_jax.trees import Batch, Variables


def pixel_counts(labels: np.ndarray, predicted: np.ndarray, num_classes: int) -> Batch:
    """The diagonal and margins of a confusion matrix, which add up over images as it does."""
    counted = labels != IGNORED
    labels, predicted = labels[counted], predicted[counted]
    parts = {"correct": labels[labels == predicted], "true": labels, "predicted": predicted}
    return {k: np.bincount(a, minlength=num_classes).astype(np.int32) for k, a in parts.items()}


def class_totals(statistics: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's correct pixels, true pixels, and IoU: NaN if neither side has the class."""
    correct, true, predicted = (
        statistics[key].sum(0, dtype=np.int64) for key in ("correct", "true", "predicted")
    )
    union = true + predicted - correct
    return correct, true, correct / np.where(union > 0, union, np.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class Segmentation(ImageTask):
    model: models.Segmenter
    canvas: Canvas
    label_smoothing: float
    main_metric: str = "miou"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Segmentation":
        parts, size = shared_parts(config, class_names), config.data.image_size
        canvas = Canvas(
            size,
            config.segmentation.eval_size or 32 * -(-size // 24),  # Room for a 4:3 photo.
            parts["augmentation"].fill,
            config.data.interpolation,
            config.augment.scale if config.augment.crop == "scaled" else None,
        )
        return cls(**parts, canvas=canvas, label_smoothing=config.train.label_smoothing)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        def make(index: int, rng: np.random.Generator | None) -> Batch:
            return self.canvas(*dataset.train.read(index), rng)

        train = Examples(len(dataset.train), make, random=self.canvas.scale is not None)
        return train, self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        whole = dataclasses.replace(self.canvas, scale=None)

        def make(index: int, rng: np.random.Generator | None) -> Batch:
            return whole(source.read(index)[0]) | {"index": np.int32(index)}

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
        targets = optax.smooth_labels(targets, self.label_smoothing)
        total = optax.softmax_cross_entropy(logits, targets).sum(where=counted)
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(total, counted.sum(dtype=jnp.float32), metrics, model_state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        """The coarse logits, which the host brings to each image's own size."""
        images = self.network_inputs(self.normalisation(batch["image"]))
        logits = jnp.asarray(self.model.apply(variables, images))
        # Between its neighbours, a class can win only if its best beats every other's worst.
        best, worst = (s * nn.max_pool(s * logits, (3, 3), padding="SAME") for s in (1, -1))
        return {
            "logits": logits.transpose(0, 3, 1, 2),
            "contenders": (best >= worst.max(3, keepdims=True)).any((1, 2)),
            "extent": batch["extent"] * (logits.shape[1] / images.shape[1]),
            "index": batch["index"],
        }

    def predicted_labels(self, statistics: Batch, size: tuple[int, int]) -> np.ndarray:
        """One example's classes at its own width and height, from bilinear logits."""
        height, width = np.minimum(statistics["extent"], statistics["logits"].shape[1]).tolist()
        labels = np.zeros(size[::-1], np.uint8)
        best = np.full(size[::-1], -np.inf, np.float32)
        for number in np.flatnonzero(statistics["contenders"]):
            plane = Image.fromarray(statistics["logits"][number])
            logits = np.asarray(
                plane.resize(size, Image.Resampling.BILINEAR, (0, 0, width, height))
            )
            labels[logits > best] = number
            np.maximum(best, logits, out=best)
        return labels

    def _counts(self, source: Source, statistics: Batch) -> Batch:
        image, labels = source.read(int(statistics["index"]))
        predicted = self.predicted_labels(statistics, image.size)
        finite = {"finite": np.isfinite(statistics["logits"]).all()}
        return pixel_counts(labels, predicted, self.model.num_classes) | finite

    def summarise(self, statistics: Batch) -> dict[str, float]:
        correct, true, iou = class_totals(statistics)
        require(true.any(), "every pixel of the evaluation masks is ignored")
        return {
            "miou": float(np.nanmean(iou)) if statistics["finite"].all() else np.nan,
            "pixel_accuracy": float(correct.sum() / true.sum()),
            "count": len(statistics["true"]),
        }
