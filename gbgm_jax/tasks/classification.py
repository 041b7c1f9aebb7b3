"""Image classification."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.augment.pipeline import Augmentation, Masking, Normalisation, Reusing
from gbgm_jax.data import Dataset, Resizer, Source
from gbgm_jax.data.loader import Batch, Examples
from gbgm_jax.errors import InputError
from gbgm_jax.models.classifier import Variables
from gbgm_jax.models.weights import load_tensors, read_tensors
from gbgm_jax.tasks import builders
from gbgm_jax.tasks.task import Loss


@dataclasses.dataclass(frozen=True, eq=False)
class Classification:
    model: models.Classifier
    class_names: Sequence[str]
    pretrained: str
    resizer: Resizer
    normalisation: Normalisation
    augmentation: Augmentation
    masking: Masking | None
    reusing: Reusing | None
    fill: str
    dtype: str
    label_smoothing: float
    layer_decay: float
    main_metric: str = "top1"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Classification":
        return cls(
            model=builders.build_classifier(config, len(class_names)),
            class_names=class_names,
            pretrained=config.model.pretrained,
            resizer=builders.build_resizer(config),
            normalisation=builders.build_normalisation(config),
            augmentation=builders.build_augmentation(config),
            masking=builders.build_masking(config.mask),
            reusing=builders.build_reusing(config),
            fill=config.mask.fill,
            dtype=config.train.dtype,
            label_smoothing=config.train.label_smoothing,
            layer_decay=config.train.layer_decay,
        )

    @property
    def input_size(self) -> int:
        """What the network sees; images are masked before they are resized to it."""
        return self.model.backbone.image_size

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        train = self.examples_of(dataset.train)
        random = self.resizer.scale is not None
        return dataclasses.replace(train, random=random), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return Examples(len(source), functools.partial(self._example, source))

    def _example(self, source: Source, index: int, rng: np.random.Generator | None) -> Batch:
        image, label = source.read(index, self.resizer.source_side)
        if not 0 <= label < self.model.num_classes:  # The loss would not notice.
            last = self.model.num_classes - 1
            raise InputError(f"{source.name(index)} has the label {label}, outside 0 to {last}")
        return {"image": self.resizer(image, rng), "label": np.int32(label)}

    def abstract_variables(self) -> Variables:
        return jax.eval_shape(self._random_variables, jax.random.key(0))

    def initial_variables(self, key: jax.Array) -> Variables:
        if not self.pretrained:
            return self._random_variables(key)
        # An export's head is kept only for the classes that it was trained on.
        card = models.read_card(self.pretrained)
        new_head = card.run_config is not None and list(card.class_names) != list(self.class_names)
        return load_tensors(
            self.model, read_tensors(self.pretrained), self.pretrained, key, new_head
        )

    def _random_variables(self, key: jax.Array) -> Variables:
        images = jax.ShapeDtypeStruct((1, self.input_size, self.input_size, 3), jnp.float32)
        return dict(self.model.lazy_init(key, images))

    def rate_scales(self, params: Any) -> Any:
        backbone = self.model.backbone
        depths = backbone.depths()
        scales = {
            name: self.layer_decay ** (len(depths) - place) * (stage >= backbone.frozen_stages)
            for place, (name, stage) in enumerate(depths.items())
        }

        def scale(path: Any, _: Any) -> float:
            return next((scales[entry.key] for entry in path if entry.key in scales), 1.0)

        return jax.tree.map_with_path(scale, params)

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        draw_key, fill_key, reuse_key = (jax.random.fold_in(mask_key, part) for part in range(3))
        image, valid = self.augmentation(augment_key, example["image"])
        keep = jnp.ones(image.shape[:2], bool)
        if self.masking:
            keep = self.masking(draw_key, image, valid, progress)
        second = {}
        if self.reusing:
            not_reused, reused = self.reusing(reuse_key, image)
            keep &= not_reused
            second["reuse"] = self.normalisation(reused)
        return second | {
            "image": self.normalisation.masked(fill_key, image, keep, self.fill),
            "label": example["label"],
            "masked_fraction": 1 - keep.mean(),
            # For previews; the compiler drops what the loss does not read.
            "unmasked": image,
            "valid": valid,
        }

    def network_inputs(self, normalised: jax.Array) -> jax.Array:
        shape = (len(normalised), self.input_size, self.input_size, 3)
        return jax.image.resize(normalised, shape, "bilinear").astype(self.dtype)

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        logits, model_state = self.model.apply(
            variables,
            self.network_inputs(inputs["image"]),
            train=True,
            reuse=self.network_inputs(inputs["reuse"]) if self.reusing else None,
            rngs={"dropout": dropout_key},
            mutable=[collection for collection in variables if collection != "params"],
        )
        targets = jax.nn.one_hot(inputs["label"], self.model.num_classes)
        targets = optax.smooth_labels(targets, self.label_smoothing)
        metrics = {
            "top1": (logits.argmax(-1) == inputs["label"]).sum(dtype=jnp.float32),
            "masked_fraction": inputs["masked_fraction"].sum(),
        }
        total = optax.softmax_cross_entropy(logits, targets).sum()
        return Loss(total, jnp.float32(len(logits)), metrics, dict(model_state))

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
