"""The task interface: everything that the trainer knows about what it trains."""

from typing import Any, NamedTuple, Protocol

import jax

from gbgm_jax.data import Dataset
from gbgm_jax.data.loader import Examples
from gbgm_jax.trees import Batch, Variables


class Loss(NamedTuple):
    """Sums over examples, which the trainer adds over devices.

    It divides `total` by the whole `weight`, or by 1 if that is less, and `metrics` by the number
    of examples.
    """

    total: jax.Array
    weight: jax.Array
    metrics: dict[str, jax.Array]
    model_state: Variables  # Collections other than `params`, such as BatchNorm's statistics.


class Task(Protocol):
    @property
    def main_metric(self) -> str:
        """The score by which runs are compared. Higher is better."""

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        """The training and the evaluation examples, made on the host."""

    def abstract_variables(self) -> Variables:
        """The variables' shapes and dtypes, without making them."""

    def initial_variables(self, key: jax.Array) -> Variables: ...

    def fitted_variables(self, variables: Variables, examples: Examples) -> Variables:
        """The initial variables, with any that are computed from the training examples."""
        return variables

    def rate_scales(self, params: Any) -> Any:
        """A factor on the learning rate for each parameter; 0 freezes it."""

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        """One example's training inputs, on the device. `progress` runs from 0 to 1."""

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss: ...

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        """What evaluation needs from each example, on the device."""

    def summarise(self, statistics: Batch) -> dict[str, float]:
        """Scores from the statistics of all examples, on the host."""
