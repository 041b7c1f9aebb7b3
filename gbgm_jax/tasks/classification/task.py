"""Image classification."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.loader import Examples
from gbgm_jax.errors import InputError
from gbgm_jax.tasks.image_task import ResizingTask, shared_parts
from gbgm_jax.tasks.task import Loss
from gbgm_jax.trees import Batch, Variables


@dataclasses.dataclass(frozen=True, eq=False)
class Classification(ResizingTask):
    model: models.Classifier
    label_smoothing: float
    alternate_flips: bool = False
    main_metric: str = "top1"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Classification":
        return cls(
            **shared_parts(config, class_names),
            label_smoothing=config.train.label_smoothing,
            alternate_flips=config.augment.flip and config.augment.alternate_flips,
        )

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        training, scored = super().examples(dataset)
        return dataclasses.replace(training, alternate_flips=self.alternate_flips), scored

    def _example(self, source: Source, index: int, rng: np.random.Generator | None) -> Batch:
        image, label = source.read(index, self.resizer.source_side)
        if not 0 <= label < self.model.num_classes:  # The loss would not notice.
            last = self.model.num_classes - 1
            raise InputError(f"{source.name(index)} has the label {label}, outside 0 to {last}")
        return {"image": self.resizer(image, rng), "label": np.int32(label)}

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        image = example["image"]
        if "mirrored" in example:
            image = jnp.where(example["mirrored"], image[:, ::-1], image)
        image, valid = self.augmentation(augment_key, image)
        return self.masked_inputs(mask_key, image, valid, progress) | {"label": example["label"]}

    def network_inputs(self, normalised: jax.Array) -> jax.Array:
        shape = (len(normalised), self.input_size, self.input_size, 3)
        return jax.image.resize(normalised, shape, "bilinear").astype(self.dtype)

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        logits, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        targets = jax.nn.one_hot(inputs["label"], self.model.num_classes)
        targets = optax.smooth_labels(targets, self.label_smoothing)
        metrics = {
            "top1": (logits.argmax(-1) == inputs["label"]).sum(dtype=jnp.float32),
            "masked_fraction": inputs["masked_fraction"].sum(),
        }
        total = optax.softmax_cross_entropy(logits, targets).sum()
        return Loss(total, jnp.float32(len(logits)), metrics, model_state)

    def logits(self, variables: Variables, images: jax.Array) -> jax.Array:
        """From uint8 images of the configured size."""
        return jnp.asarray(
            self.model.apply(variables, self.network_inputs(self.normalisation(images)))
        )

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        log_probs = jax.nn.log_softmax(self.logits(variables, batch["image"]))
        best, classes = jax.lax.top_k(log_probs, min(5, self.model.num_classes))
        return {
            "label": batch["label"],
            "top_classes": classes,
            "probability": jnp.exp(best[:, 0]),
            "loss": -jnp.take_along_axis(log_probs, batch["label"][:, None], 1)[:, 0],
        }

    def summarise(self, statistics: Batch) -> dict[str, float]:
        labels = statistics["label"]
        hits = statistics["top_classes"] == labels[:, None]
        scores = {"top1": float(hits[:, 0].mean())}
        if self.model.num_classes > 5:
            scores["top5"] = float(hits.any(1).mean())
        counts = np.bincount(labels)
        recalls = np.bincount(labels, hits[:, 0])[counts > 0] / counts[counts > 0]
        return scores | {
            "balanced_accuracy": float(recalls.mean()),
            "loss": float(statistics["loss"].mean(dtype=np.float64)),
            "count": len(labels),
        }
