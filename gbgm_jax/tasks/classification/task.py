"""Classification as a task."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax import models
from gbgm_jax.augment import mix_masked
from gbgm_jax.augment.pipeline import ANOTHER_IMAGE
from gbgm_jax.data import Dataset, Examples, FileSource, Source
from gbgm_jax.data.layouts import kinds
from gbgm_jax.errors import InputError
from gbgm_jax.options import Value
from gbgm_jax.tasks import builders
from gbgm_jax.tasks.classification import report, scores
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.image_task import ResizingTask
from gbgm_jax.tasks.task import Draws, Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables


class Classification(ResizingTask):
    """One class for each image."""

    model: models.Classifier
    metric = Metric("top1", counts_images=True)
    other_metrics = scores.METRICS
    takes = (
        *ResizingTask.takes,
        *("data.class_limit", "data.class_list", "augment.alternate_flips"),
        *("model.input_size", "model.dropout", "train.label_smoothing", "mix.name"),
    )
    default_methods = "none,gbgm,random_blocks,cutout,cutmix,trivialaugment,maskanynet"
    report_files = report.FILES
    predict_flags = ("top",)
    reads = kinds.CLASSES
    suggested_config = "finetune"

    def create_network(self, name: str, **options: Value) -> models.Classifier:
        dropout = self.settings.model.dropout
        return models.create(name, len(self.class_names), dropout=dropout, **options)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        training, scored = super().examples(dataset)
        alternate = self.settings.augment.flip and self.settings.augment.alternate_flips
        return dataclasses.replace(training, alternate_flips=alternate), scored

    def example(self, source: Source, index: int, rng: np.random.Generator | None) -> HostArrays:
        image, label = source.read(index, self.resizer.source_side)
        if not 0 <= label < self.model.num_classes:  # The loss would not notice.
            last = self.model.num_classes - 1
            raise InputError(f"{source.name(index)} has the label {label}, outside 0 to {last}")
        return {"image": self.resizer(image, rng), "label": np.array(label, np.int32)}

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        image, valid = self._augmented(augment_key, example)
        return example | self.masked_inputs(mask_key, image, valid, progress)

    def _augmented(self, key: jax.Array, example: Batch) -> tuple[jax.Array, jax.Array | None]:
        image = example["image"]
        if "mirrored" in example:
            image = jnp.where(example["mirrored"], image[:, ::-1], image)
        return self.augmentation(key, image)

    def batch_inputs(self, draws: Draws, batch: Batch, progress: jax.Array) -> Batch:
        """Mixing comes between the augmentation and the mask, and adds the labels' `shares`."""
        mixing = builders.build_mixing(self.settings.mix)
        through_the_mask = self.masking and self.settings.mask.fill == ANOTHER_IMAGE
        if not (mixing or through_the_mask):
            return super().batch_inputs(draws, batch, progress)
        images, valid = jax.vmap(self._augmented)(draws.augment, batch)
        shares = jax.nn.one_hot(batch["label"], self.model.num_classes)
        mix_key, partner_key = jax.random.split(draws.mix)
        if mixing:
            images, shares = draws.on_whole_batch(partial(mixing, mix_key), images, shares)
        keep = jax.vmap(self.draw_mask, (0, 0, 0, None))(draws.mask, images, valid, progress)
        if through_the_mask:
            images, shares = draws.on_whole_batch(
                partial(mix_masked, partner_key), images, shares, keep
            )
            keep = jnp.ones_like(keep)
        inputs = jax.vmap(self.filled_inputs)(draws.mask, images, valid, keep)
        return batch | inputs | {"shares": shares}

    def network_inputs(self, normalised: jax.Array) -> jax.Array:
        shape = (len(normalised), self.input_size, self.input_size, 3)
        return jax.image.resize(normalised, shape, "bilinear").astype(self.dtype)

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        logits, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        targets = inputs.get("shares", jax.nn.one_hot(inputs["label"], self.model.num_classes))
        targets = optax.smooth_labels(targets, self.settings.train.label_smoothing)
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
        return scores.share(correct, true)

    def robustness(self, degraded: Mapping[str, HostArrays]) -> HostArrays:
        right = [one["top_classes"][:, 0] == one["label"] for one in degraded.values()]
        return {scores.RIGHT_WHEN_DEGRADED: np.stack(right, 1)}

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        report.write_report(folder, statistics, source, self.class_names)
        report.draw_mistakes(folder, statistics, source, self.class_names, self.resizer)

    def predict(self, job: Prediction) -> None:
        count = min(job.top or 1, self.model.num_classes)

        def likeliest(variables: Variables, batch: Batch) -> Batch:
            chances = jax.nn.softmax(self.apply_to_images(variables, batch["image"]))
            return dict(zip(("chances", "classes"), jax.lax.top_k(chances, count), strict=True))

        source = job.readable(FileSource.unlabelled(job.paths))
        rows = (
            (source.name(index), self.class_names[number], f"{chance:.6f}")
            for index, row in enumerate(job.statistics(self.examples_of(source), likeliest))
            for number, chance in zip(row["classes"], row["chances"], strict=True)
        )
        job.print_table(("path", "label", "probability"), rows)

    def preview_captions(self, batch: HostArrays, names: list[str]) -> list[str]:
        return [self.class_names[label] for label in batch["label"]]
