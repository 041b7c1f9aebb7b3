"""What tasks share: their weights, rates and masked inputs."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from gbgm_jax import models
from gbgm_jax.augment.pipeline import Normalisation
from gbgm_jax.data import Dataset, Examples, Source
from gbgm_jax.errors import require
from gbgm_jax.models.backbone import CONSTANTS
from gbgm_jax.models.initial import InitialVariables
from gbgm_jax.models.options import may_drop_paths
from gbgm_jax.models.weights.loading import hold_whole_model, load_tensors, read_tensors
from gbgm_jax.options import Value, Values
from gbgm_jax.target import current_target
from gbgm_jax.tasks import builders
from gbgm_jax.tasks.commands import TaskCommands
from gbgm_jax.tasks.options import TaskSettings
from gbgm_jax.tasks.task import Task
from gbgm_jax.trees import Batch, HostArrays, Tree, Variables

_FITTED_PIXELS = 1 << 20


class ImageTask(TaskCommands, Task):
    """The base of every task in `TASKS`.

    Args:
        settings: From `config.resolve`.
        class_names: The data's classes, in the order of their numbers.
    """

    def __init__(self, settings: TaskSettings, class_names: Sequence[str]) -> None:
        self.settings, self.options, self.class_names = settings, settings.own, class_names
        model = settings.model
        self.model = self.create_network(
            model.name,
            drop_path=model.drop_path if may_drop_paths(model.name) else 0.0,
            remat=model.remat,
            frozen_stages=model.frozen_stages,
            **builders.backbone_options(settings),
            **self.options.of_network(),
        )
        stages = len(self.model.backbone.stages())
        require(
            model.frozen_stages <= stages,
            f"model.frozen_stages is {model.frozen_stages}, but the model has {stages} stages",
        )
        if self.model.backbone.plain().is_users:
            for key in ("layer_decay", "head_rate"):
                needs = f"train.{key} needs to know a model's layers, so it must be 1 for your own"
                require(getattr(settings.train, key) == 1, needs)
        self.resizer = builders.build_resizer(settings)
        self.normalisation = Normalisation(settings.data.mean, settings.data.std)
        self.augmentation = builders.build_augmentation(settings)
        self.masking = builders.build_masking(settings.mask)
        self.reusing = builders.build_reusing(model.maskanynet)
        self.dtype = current_target().dtype(settings.train.dtype)

    @staticmethod
    def completed(settings: TaskSettings) -> Values:
        """The values, by dotted key, that the task decides for itself from its `settings`."""
        return {}

    @abc.abstractmethod
    def create_network(self, name: str, **options: Value) -> models.Network:
        """The network on the backbone of this `name`. `options` are the backbone's and its own."""

    @abc.abstractmethod
    def examples_of(self, source: Source) -> Examples:
        """The images of `source`, as evaluation sees them."""

    @property
    def input_size(self) -> int:
        """The side that the network is made for. A classifier's images are resized to it last."""
        return self.model.backbone.image_size

    @functools.cached_property
    def _initial(self) -> InitialVariables:
        return InitialVariables(self.model)

    def abstract_variables(self) -> Variables:
        return traverse_util.unflatten_dict(self._initial.shapes)

    def initial_variables(self, key: jax.Array) -> Variables:
        source, initial = self.settings.model.pretrained, self._initial
        if not source:
            return traverse_util.unflatten_dict(initial(key, initial.shapes))
        tensors = read_tensors(source)
        return load_tensors(self.model, tensors, source, key, self._has_other_classes(), initial)

    def _has_other_classes(self) -> bool:
        """An export's head is kept only for the classes that it was trained on."""
        card = models.read_card(self.settings.model.pretrained)
        return card.run_config is not None and list(card.class_names) != list(self.class_names)

    def starts_trained(self) -> bool:
        if not (source := self.settings.model.pretrained):
            return False
        tensors, shapes = read_tensors(source), self._initial.shapes
        return hold_whole_model(self.model, tensors, shapes, self._has_other_classes())

    def fitted_variables(self, variables: Variables, examples: Examples) -> Variables:
        if self.settings.model.pretrained or not self.model.backbone.plain().fits_to_images:
            return variables
        count = min(examples.count, max(1, _FITTED_PIXELS // self.input_size**2))
        indices = np.linspace(0, examples.count - 1, count, dtype=int).tolist()
        images = np.stack([examples.make_at(0, index, index)["image"] for index in indices])
        return self.model.fitted_to(variables, self.network_inputs(self.normalisation(images)))

    def rate_scales(self, params: Tree) -> Tree:
        backbone, train = self.model.backbone, self.settings.train
        depths, by_block = backbone.depths(), {}
        for place, (name, stage) in enumerate(depths.items()):
            frozen = stage < backbone.frozen_stages
            by_block[name] = 0.0 if frozen else train.layer_decay ** (len(depths) - place)

        def scale(path: jax.tree_util.KeyPath, _: jax.Array) -> float:
            names = [entry.key for entry in path]
            if "backbone" not in names:
                return train.head_rate
            return next((by_block[name] for name in names if name in by_block), 1.0)

        return jax.tree.map_with_path(scale, params)

    def masked_inputs(
        self, key: jax.Array, image: jax.Array, valid: jax.Array | None, progress: jax.Array
    ) -> Batch:
        """Masks and normalises one image.

        Args:
            key: The `mask_key` of `augment`.
            image: Augmented, as uint8 `[H, W, 3]`.
            valid: `[H, W]`, False on padding; None if there is none.
            progress: How far the run is, from 0 to 1.

        Returns:
            The `image`, its `masked_fraction`, and its `reuse` image under MaskAnyNet. `unmasked`
            and `valid` are for previews; the compiler drops what the loss does not read.
        """
        return self.filled_inputs(key, image, valid, self.draw_mask(key, image, valid, progress))

    def draw_mask(
        self, key: jax.Array, image: jax.Array, valid: jax.Array | None, progress: jax.Array
    ) -> jax.Array:
        """The first half of `masked_inputs`, with its arguments: the mask's `keep`."""
        if not self.masking:
            return jnp.ones(image.shape[:2], bool)
        return self.masking(jax.random.fold_in(key, 0), image, valid, progress)

    def filled_inputs(
        self, key: jax.Array, image: jax.Array, valid: jax.Array | None, keep: jax.Array
    ) -> Batch:
        """The second half of `masked_inputs`, given the mask's `keep`."""
        fill_key, reuse_key = jax.random.fold_in(key, 1), jax.random.fold_in(key, 2)
        keep, inputs = self._beyond_the_mask(reuse_key, image, keep)
        if valid is not None:
            inputs["valid"] = valid
        return inputs | {
            "image": self.normalisation.masked(fill_key, image, keep, self.settings.mask.fill),
            "masked_fraction": 1 - keep.mean(),
            "unmasked": image,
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
        """A batch of `normalised` images, at the network's size and precision."""
        return normalised.astype(self.dtype)

    def apply_to_images(self, variables: Variables, images: jax.Array, **more: Tree) -> Tree:
        """The network's outputs in evaluation, for uint8 `images` and any `more` arguments."""
        return self.model.apply(variables, self.network_inputs(self.normalisation(images)), **more)

    def standalone_inputs(self) -> HostArrays:
        """One example of what `standalone` takes. Only its shapes and dtypes count."""
        data = self.settings.data
        return {"image": np.zeros((*data.sides, data.channels), np.uint8)}

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        """What a program that runs without this package gives for a `batch`, by name."""
        return {"outputs": self.apply_to_images(variables, batch["image"])}

    def apply_to_masked(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array, **more: Tree
    ) -> tuple[Tree, Variables]:
        """The network's outputs in training, and the new `model_state`. It takes the arguments of
        `loss`, and any `more` for the network."""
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


class ResizingTask(ImageTask):
    """A task whose labels do not depend on where things are, so that any crop will do.

    It takes the arguments of `ImageTask`.
    """

    takes: ClassVar[tuple[str, ...]] = ("data.resize", "data.crop_fraction")

    @abc.abstractmethod
    def example(self, source: Source, index: int, rng: np.random.Generator | None) -> HostArrays:
        """The `image` at `index` of `source`, from `self.resizer(image, rng)`, and its labels."""

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        train = self.examples_of(dataset.train)
        random = self.resizer.scale is not None
        return dataclasses.replace(train, random=random), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return Examples(len(source), functools.partial(self.example, source))

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        image, valid = self._augmented(augment_key, example)
        return example | self.masked_inputs(mask_key, image, valid, progress)

    def _augmented(self, key: jax.Array, example: Batch) -> tuple[jax.Array, jax.Array | None]:
        return self.augmentation(key, example["image"])
