"""What the tasks that label whole images share: their network, mixing and predictions."""

import abc
import dataclasses
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax import models
from gbgm_jax.augment import mix_masked
from gbgm_jax.augment.pipeline import ANOTHER_IMAGE
from gbgm_jax.data import Dataset, Examples, FileSource
from gbgm_jax.options import Value
from gbgm_jax.tasks import builders
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.image_task import ResizingTask
from gbgm_jax.tasks.task import Draws
from gbgm_jax.trees import Batch, Variables


class LabellingTask(ResizingTask):
    """A task whose network gives a logit for each class."""

    model: models.Classifier
    takes: ClassVar[tuple[str, ...]] = (
        *ResizingTask.takes,
        *("data.image_width", "data.channels", "augment.alternate_flips"),
        *("model.input_size", "model.dropout", "mix.name"),
    )
    default_methods = "none,gbgm,random_blocks,cutout,cutmix,trivialaugment,maskanynet"
    predict_flags = ("top",)
    takes_arrays = True

    @abc.abstractmethod
    def activation(self, logits: jax.Array) -> jax.Array:
        """The probabilities for `[N, classes]` `logits`."""

    @abc.abstractmethod
    def shares(self, labels: jax.Array) -> jax.Array:
        """A batch's `labels` as `[N, classes]` floats, which can be mixed."""

    @abc.abstractmethod
    def decided(self, chances: np.ndarray) -> np.ndarray:
        """The labels that `[..., classes]` `chances` stand for, in the form of the data's."""

    def shown_classes(self, chances: np.ndarray) -> int:
        """How many classes `predict` lists for an image with these `chances`, without `--top`."""
        return 1

    def chances(self, variables: Variables, batch: Batch) -> Batch:
        """The probability of each class, for each image of a `batch`."""
        return {"chances": self.activation(self.apply_to_images(variables, batch["image"]))}

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        return {"probabilities": self.chances(variables, batch)["chances"]}

    def predict(self, job: Prediction) -> None:
        source = job.readable(FileSource.unlabelled(job.paths))
        found = (row["chances"] for row in job.statistics(self.examples_of(source), self.chances))
        rows = (
            (source.name(index), self.class_names[number], f"{chances[number]:.6f}")
            for index, chances in enumerate(found)
            for number in np.argsort(-chances, kind="stable")[
                : job.top or self.shown_classes(chances)
            ]
        )
        job.print_table(("path", "label", "probability"), rows)

    def create_network(self, name: str, **options: Value) -> models.Classifier:
        dropout = self.settings.model.dropout
        return models.create(name, len(self.class_names), dropout=dropout, **options)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        training, scored = super().examples(dataset)
        alternate = self.settings.augment.flip and self.settings.augment.alternate_flips
        return dataclasses.replace(training, alternate_flips=alternate), scored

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
        shares = self.shares(batch["label"])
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
        shape = (len(normalised), *self.model.backbone.input_shape)
        return jax.image.resize(normalised, shape, "bilinear").astype(self.dtype)
