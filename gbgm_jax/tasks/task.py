"""The task interface: everything that the trainer knows about what it trains."""

from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Protocol

import jax
import numpy as np

from gbgm_jax.data import Dataset, Examples, Source
from gbgm_jax.errors import require_choice
from gbgm_jax.trees import Batch, HostArrays, Tree, Variables


class Loss(NamedTuple):
    """Sums over a batch's examples, which the trainer adds over devices.

    Attributes:
        total: The loss. It is divided by the whole `weight`, or by 1 if that is less.
        weight: How many things it was summed over, such as images or labelled pixels.
        metrics: What to log. Each is divided by the number of examples. A study reports any
            `masked_fraction` as the share that was removed.
        model_state: The collections other than `params`, such as BatchNorm's statistics.
        terms: Parts of `total` to log. Each is divided as that is.
    """

    total: jax.Array
    weight: jax.Array
    metrics: Batch
    model_state: Variables
    terms: Mapping[str, jax.Array] = {}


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
    """A score by which runs can be compared.

    Attributes:
        name: Its key among the task's scores.
        unit: What a report shows it in. `%` means that the score is a fraction.
        higher_is_better: False for an error.
        counts_images: Whether it is a share of the images, and so moves in steps of one image.
        degraded: Whether it is measured on occluded or corrupted images.
        on_request: Whether it is measured only for a study that is judged by it.
    """

    name: str
    unit: str = "%"
    higher_is_better: bool = True
    counts_images: bool = False
    degraded: bool = False
    on_request: bool = False

    @property
    def scale(self) -> int:
        """From a stored score to one in `unit`."""
        return 100 if self.unit == "%" else 1

    @property
    def sign(self) -> int:
        """Scores times this are the better the higher they are."""
        return 1 if self.higher_is_better else -1

    @property
    def decimals(self) -> int:
        return 2 if self.unit in ("%", "dB") else 4

    @property
    def heading(self) -> str:
        return f"{self.name}, {self.unit}" if self.unit else self.name

    def written(self, score: float, signed: bool = False) -> str:
        """A stored `score` or difference, in `unit`; nothing for NaN."""
        return "" if np.isnan(score) else f"{self.scale * score:{'+' * signed}.{self.decimals}f}"

    def in_words(self, amount: float) -> str:
        """A difference of this `amount` in `unit`, such as `0.5 points`."""
        return f"{amount:g} {self.unit.replace('%', 'point' + 's' * (amount != 1))}".strip()


class Task(Protocol):
    """The trainer calls these methods, and never asks which task it has.

    Attributes:
        metric: Its main score.
        other_metrics: Those of its other scores that a study may be judged by.
        takes_steps: False if `fitted_variables` is all of its training.
    """

    metric: ClassVar[Metric]
    other_metrics: ClassVar[tuple[Metric, ...]] = ()
    takes_steps: ClassVar[bool] = True

    @classmethod
    def metric_named(cls, name: str) -> Metric:
        """The score of this `name`, or the main one for an empty name."""
        known = {metric.name: metric for metric in (cls.metric, *cls.other_metrics)}
        require_choice("study.metric", name or cls.metric.name, known)
        return known[name or cls.metric.name]

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        """The training and the evaluation examples of `dataset`, which are made on the host."""

    def examples_of(self, source: Source) -> Examples:
        """The images of `source`, as evaluation sees them."""

    def abstract_variables(self) -> Variables:
        """The variables' shapes and dtypes, without making them."""

    def initial_variables(self, key: jax.Array) -> Variables:
        """Pretrained variables, and random ones from `key` for the rest."""

    def starts_trained(self) -> bool:
        """Whether the initial variables can do this task, so that their score says something."""
        return False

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

    def per_image(self, statistics: HostArrays) -> HostArrays:
        """What a run keeps of the `statistics`: a row for each image, from which to score it."""
        return statistics

    def scores_of(self, per_image: HostArrays) -> dict[str, float]:
        """As `summarise`, from any rows of `per_image`. A row may come more than once."""
        return self.summarise(per_image)

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        """Each class's part in the main score, NaN if it has none. Empty if there is no such."""
        return np.zeros(0)

    def robustness(self, degraded: Mapping[str, HostArrays]) -> HostArrays:
        """More columns for `per_image`, from the statistics of the images `degraded` in each way.

        Only a task with a `degraded` metric is asked.
        """
        return {}

    def measuring(self, dataset: Dataset) -> Callable[[Variables], HostArrays]:
        """A function from trained variables to more columns for `per_image`, on this `dataset`.

        Only a task with a metric `on_request` is asked. It refuses data that cannot give that.
        """
        return lambda variables: {}

    @classmethod
    def has_robustness(cls) -> bool:
        """Whether it can be scored on degraded images."""
        return any(metric.degraded for metric in cls.other_metrics)


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and NaN where the `whole` is zero."""
    return part / np.where(whole, whole, np.nan)
