"""Classification as a task."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax.data import Dataset, Examples, Source
from gbgm_jax.data.layouts import kinds
from gbgm_jax.data.sources import class_numbers
from gbgm_jax.errors import InputError, require
from gbgm_jax.tasks.classification import report, scores
from gbgm_jax.tasks.labelling import LabellingTask
from gbgm_jax.tasks.task import Loss, Metric, share
from gbgm_jax.trees import Batch, HostArrays, Variables


class Classification(LabellingTask):
    """One class for each image."""

    metric = Metric("top1", counts_images=True)
    other_metrics = scores.METRICS
    takes: ClassVar[tuple[str, ...]] = (
        *LabellingTask.takes,
        *("data.class_limit", "data.class_list", "train.label_smoothing", "train.balance"),
    )
    report_files = report.FILES
    reads = kinds.CLASSES
    suggested_config = "finetune"
    _class_weights: np.ndarray | None = None  # Known once the training examples are.

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        (training, scored), balance = super().examples(dataset), self.settings.train.balance
        if balance == "none":
            return training, scored
        training.make(0, None)  # It refuses labels that are not class numbers.
        labels = class_numbers(dataset.train)
        counts = np.bincount(labels, minlength=self.model.num_classes)
        # Each class that has images gets the same total, and the mean over images is 1.
        weights = len(labels) / np.count_nonzero(counts) / np.where(counts, counts, np.inf)
        if balance == "sampling":
            return dataclasses.replace(training, chances=weights[labels] / len(labels)), scored
        self._class_weights = np.float32(weights)
        return training, scored

    def activation(self, logits: jax.Array) -> jax.Array:
        return jax.nn.softmax(logits)

    def shares(self, labels: jax.Array) -> jax.Array:
        return jax.nn.one_hot(labels, self.model.num_classes)

    def decided(self, chances: np.ndarray) -> np.ndarray:
        return chances.argmax(-1)

    def example(self, source: Source, index: int, rng: np.random.Generator | None) -> HostArrays:
        image, label = source.read(index, self.resizer.source_side)
        require(np.ndim(label) == 0, "some images have several labels or none; set task=multilabel")
        if not 0 <= label < self.model.num_classes:  # The loss would not notice.
            last = self.model.num_classes - 1
            raise InputError(f"{source.name(index)} has the label {label}, outside 0 to {last}")
        return {"image": self.resizer(image, rng), "label": np.array(label, np.int32)}

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        logits, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        shares = inputs.get("shares", self.shares(inputs["label"]))
        smoothing = self.settings.train.label_smoothing
        if self._class_weights is None:
            targets = optax.smooth_labels(shares, smoothing)
        else:  # Weights come first, or smoothing would pull every image towards the rare classes.
            shares *= self._class_weights
            targets = (1 - smoothing) * shares + smoothing * shares.mean(1, keepdims=True)
        metrics = {
            "top1": (logits.argmax(-1) == inputs["label"]).sum(dtype=jnp.float32),
            "masked_fraction": inputs["masked_fraction"].sum(),
        }
        total = optax.softmax_cross_entropy(logits, targets).sum()
        return Loss(total, jnp.float32(len(logits)), metrics, model_state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        log_probs = jax.nn.log_softmax(self.apply_to_images(variables, batch["image"]))
        best, classes = jax.lax.top_k(log_probs, min(5, self.model.num_classes))
        return {
            "label": batch["label"],
            "top_classes": classes,
            "probability": jnp.exp(best[:, 0]),
            "loss": -jnp.take_along_axis(log_probs, batch["label"][:, None], 1)[:, 0],
        }

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        return scores.summarise(statistics, self.model.num_classes)

    @classmethod
    def metric_named(cls, name: str) -> Metric:
        return super().metric_named("balanced_accuracy" if name == "balanced" else name)

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        true, _, correct = scores.class_counts(per_image, self.model.num_classes)
        return share(correct, true)

    def robustness(self, degraded: Mapping[str, HostArrays]) -> HostArrays:
        right = [one["top_classes"][:, 0] == one["label"] for one in degraded.values()]
        return {scores.RIGHT_WHEN_DEGRADED: np.stack(right, 1)}

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        report.write_report(folder, statistics, source, self.class_names)
        report.draw_mistakes(folder, statistics, source, self.class_names, self.resizer)

    def preview_captions(self, batch: HostArrays, names: list[str]) -> list[str]:
        return [self.class_names[label] for label in batch["label"]]
