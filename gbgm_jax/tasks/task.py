"""The task interface: everything that the trainer knows about what it trains."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

import jax

from gbgm_jax.data import Dataset, Examples
from gbgm_jax.trees import Batch, HostArrays, Tree, Variables


class Loss(NamedTuple):
    """Sums over a batch's examples, which the trainer adds over devices.

    Attributes:
        total: The loss. It is divided by the whole `weight`, or by 1 if that is less.
        weight: How many things it was summed over, such as images or labelled pixels.
        metrics: What to log. Each is divided by the number of examples.
        model_state: The collections other than `params`, such as BatchNorm's statistics.
    """

    total: jax.Array
    weight: jax.Array
    metrics: Batch
    model_state: Variables


class Draws(NamedTuple):
    """The random keys of one device's examples at one step.

    Attributes:
        augment: A key for each example, for crops, flips and colours.
        mask: A key for each example, for the mask.
        mix: One key for the whole global batch, for whatever pairs its examples.
        on_whole_batch: Takes a function and arrays of this device's examples. It calls the function
            on those of all devices, in the order of their rows, and returns this device's results.
    """

    augment: jax.Array
    mask: jax.Array
    mix: jax.Array
    on_whole_batch: Callable[..., Tree]


class Metric(NamedTuple):
    """The score by which a task's runs are compared.

    Attributes:
        name: Its key among the task's scores.
        unit: What a report shows it in. `%` means that the score is a fraction.
        higher_is_better: False for an error.
        counts_images: Whether it is a share of the images, and so moves in steps of one image.
    """

    name: str
    unit: str = "%"
    higher_is_better: bool = True
    counts_images: bool = False


class Task(Protocol):
    """The trainer calls these methods, and never asks which task it has."""

    metric: ClassVar[Metric]

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        """The training and the evaluation examples of `dataset`, which are made on the host."""

    def abstract_variables(self) -> Variables:
        """The variables' shapes and dtypes, without making them."""

    def initial_variables(self, key: jax.Array) -> Variables:
        """Pretrained variables, and random ones from `key` for the rest."""

    def fitted_variables(self, variables: Variables, examples: Examples) -> Variables:
        """The initial `variables`, with any that are computed from the training `examples`."""
        return variables

    def rate_scales(self, params: Tree) -> Tree:
        """A factor on the learning rate for each of `params`; 0 freezes it."""

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        """Makes one example's training inputs, on the device.

        Args:
            augment_key: For crops, flips and colours. It is the same under every mask.
            mask_key: For the mask.
            example: One of the training examples.
            progress: How far the run is, from 0 to 1.

        Returns:
            What `loss` needs of this example.
        """

    def batch_inputs(self, draws: Draws, batch: Batch, progress: jax.Array) -> Batch:
        """`augment` for each example of a device's `batch`. A task that mixes them does so here."""
        return jax.vmap(self.augment, (0, 0, 0, None))(draws.augment, draws.mask, batch, progress)

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        """The loss under `variables` on a batch of `inputs`, with dropout from `dropout_key`."""

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        """What evaluation needs from each example of a `batch`, computed on the device."""

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        """The scores by name, with the images' `count`, from all examples' `statistics`."""
