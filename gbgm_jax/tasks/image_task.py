"""What the built-in tasks share: their weights, rates and masked inputs."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.augment.pipeline import Augmentation, Masking, Normalisation, Reusing
from gbgm_jax.data import Dataset, Resizer, Source
from gbgm_jax.data.loader import Examples
from gbgm_jax.models.backbone import CONSTANTS
from gbgm_jax.models.weights.loading import load_tensors, read_tensors
from gbgm_jax.target import current_target
from gbgm_jax.tasks import builders
from gbgm_jax.tasks.task import Task
from gbgm_jax.trees import Batch, Variables

_FITTED_PIXELS = 1 << 20


def shared_parts(config: ConfigDict, class_names: Sequence[str]) -> dict[str, Any]:
    """The fields of `ImageTask`."""
    return {
        "model": builders.build_network(config, len(class_names)),
        "class_names": class_names,
        "pretrained": config.model.pretrained,
        "resizer": builders.build_resizer(config),
        "normalisation": builders.build_normalisation(config),
        "augmentation": builders.build_augmentation(config),
        "masking": builders.build_masking(config.mask),
        "reusing": builders.build_reusing(config),
        "fill": config.mask.fill,
        "dtype": current_target().dtype(config.train.dtype),
        "layer_decay": config.train.layer_decay,
        "head_rate": config.train.head_rate,
    }


@dataclasses.dataclass(frozen=True, eq=False)
class ImageTask(Task):
    model: models.Network
    class_names: Sequence[str]
    pretrained: str
    resizer: Resizer
    normalisation: Normalisation
    augmentation: Augmentation
    masking: Masking | None
    reusing: Reusing | None
    fill: str
    dtype: str
    layer_decay: float
    head_rate: float

    @property
    def input_size(self) -> int:
        """What the network is made for; a classifier's images are masked first, then resized."""
        return self.model.backbone.image_size

    @abc.abstractmethod
    def examples_of(self, source: Source) -> Examples:
        """As evaluation sees them."""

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

    def fitted_variables(self, variables: Variables, examples: Examples) -> Variables:
        if self.pretrained or not self.model.backbone.plain().fits_to_images:
            return variables
        count = min(examples.count, max(1, _FITTED_PIXELS // self.input_size**2))
        indices = np.linspace(0, examples.count - 1, count, dtype=int).tolist()
        images = np.stack([examples.make_at(0, index, index)["image"] for index in indices])
        return self.model.fitted_to(variables, self.network_inputs(self.normalisation(images)))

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
            names = [entry.key for entry in path]
            if "backbone" not in names:
                return self.head_rate
            return next((scales[name] for name in names if name in scales), 1.0)

        return jax.tree.map_with_path(scale, params)

    def masked_inputs(
        self, key: jax.Array, image: jax.Array, valid: jax.Array | None, progress: jax.Array
    ) -> Batch:
        """One augmented image, masked and normalised, with its reuse image if there is one."""
        draw_key, fill_key, reuse_key = (jax.random.fold_in(key, part) for part in range(3))
        keep = jnp.ones(image.shape[:2], bool)
        if self.masking:
            keep = self.masking(draw_key, image, valid, progress)
        keep, more = self._beyond_the_mask(reuse_key, image, keep)
        return more | {
            "image": self.normalisation.masked(fill_key, image, keep, self.fill),
            "masked_fraction": 1 - keep.mean(),
            # For previews; the compiler drops what the loss does not read.
            "unmasked": image,
            "valid": valid,
        }

    def _beyond_the_mask(
        self, key: jax.Array, image: jax.Array, keep: jax.Array
    ) -> tuple[jax.Array, Batch]:
        """What is kept in the end, and any further inputs."""
        if not self.reusing:
            return keep, {}
        not_reused, reused = self.reusing(key, image)
        return keep & not_reused, {"reuse": self.normalisation(reused)}

    def network_inputs(self, normalised: jax.Array) -> jax.Array:
        return normalised.astype(self.dtype)

    def apply_to_masked(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array, **more: Any
    ) -> tuple[Any, Variables]:
        """The network's outputs in training, and its new statistics."""
        if self.reusing:
            more["reuse"] = self.network_inputs(inputs["reuse"])
        model_state = {name: tree for name, tree in variables.items() if name != "params"}
        outputs, changed = self.model.apply(
            variables,
            self.network_inputs(inputs["image"]),
            train=True,
            rngs={"dropout": dropout_key},
            mutable=[name for name in model_state if name != CONSTANTS],
            **more,
        )
        return outputs, model_state | dict(changed)


@dataclasses.dataclass(frozen=True, eq=False)
class ResizingTask(ImageTask):
    """A task whose labels do not depend on where things are, so that any crop will do."""

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        train = self.examples_of(dataset.train)
        random = self.resizer.scale is not None
        return dataclasses.replace(train, random=random), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return Examples(len(source), functools.partial(self._example, source))

    @abc.abstractmethod
    def _example(self, source: Source, index: int, rng: np.random.Generator | None) -> Batch: ...
