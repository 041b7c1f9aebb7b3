"""The training state, and one step as a single device runs it."""

import dataclasses
from collections.abc import Callable

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from gbgm_jax.models.layers.basic import statistics_moving_by
from gbgm_jax.models.layers.device_axis import sharing_statistics
from gbgm_jax.streams import Stream
from gbgm_jax.target import current_target
from gbgm_jax.tasks import Task
from gbgm_jax.tasks.task import Draws, Loss
from gbgm_jax.train.devices import from_all_devices, mean_over_devices, sum_over_devices
from gbgm_jax.trees import Batch, Tree, Variables

Metrics = dict[str, jax.Array]


@flax.struct.dataclass
class State:
    """Everything that a checkpoint holds.

    Attributes:
        step: How many steps have been taken.
        seed: The run's seed.
        variables: The network's parameters and statistics.
        optimizer: The optimiser's state.
        average: The moving average of `variables`, if the run keeps one.
    """

    step: jax.Array | np.int32
    seed: jax.Array | np.int32  # Data, not a constant, so that one compiled step serves every seed.
    variables: Variables
    optimizer: optax.OptState
    average: Variables | None

    @property
    def scored(self) -> Variables:
        """The weights that are evaluated and exported."""
        return self.variables if self.average is None else self.average


def training_inputs(
    task: Task,
    seed: ArrayLike,
    step: ArrayLike,
    batch: Tree,
    rows: ArrayLike,
    progress: ArrayLike,
    on_devices: bool = False,
) -> Batch:
    """Returns the examples of `batch`, augmented, mixed and masked as `task` does it at `step`.

    An example's keys come from `seed`, `step` and its entry in `rows`, which is its row in the
    global batch, so they do not depend on its device. `progress` runs from 0 to 1 over the run.
    `batch` is the whole global batch, unless this runs `on_devices`, under `Devices.map`.
    """

    def on_whole_batch(function: Callable[..., Tree], *arrays: jax.Array) -> Tree:
        if not on_devices:
            return function(*arrays)
        results = function(*from_all_devices(arrays, jnp.asarray(rows)))
        return jax.tree.map(lambda array: array[rows], results)

    for_each_row = jax.vmap(jax.random.fold_in, (None, 0))
    draws = Draws(
        augment=for_each_row(Stream.AUGMENT.key(seed, step), rows),
        mask=for_each_row(Stream.MASKS.key(seed, step), rows),
        mix=Stream.MIXING.key(seed, step),
        on_whole_batch=on_whole_batch,
    )
    return task.batch_inputs(draws, batch, jnp.asarray(progress))


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One update of the weights. It must run under `Devices.map`, since it adds over devices.

    Attributes:
        task: Gives the inputs and the loss.
        optimizer: Turns gradients into updates.
        total_steps: The length of the run, by which its progress is measured.
        accumulate: The number of micro-batches that a device's examples are split into.
        sam_rho: How far uphill sharpness-aware minimisation takes its gradient; 0 turns it off.
        ema_decay: The decay of the weights' moving average, below 1; 0 keeps no average.
        sync_batch_norm: Whether BatchNorm takes its statistics over all devices.
        norm_momentum: How far a step moves BatchNorm's statistics; 0 leaves that to each layer.
    """

    task: Task
    optimizer: optax.GradientTransformation
    total_steps: int
    accumulate: int = 1
    sam_rho: float = 0.0
    ema_decay: float = 0.0
    sync_batch_norm: bool = True
    norm_momentum: float = 0.0

    def initial_state(self, seed: int, variables: Variables) -> State:
        """The state before the first step of the run with this `seed` and these `variables`."""
        optimizer = jax.jit(self.optimizer.init)(variables["params"])
        average = variables if self.ema_decay else None
        return State(np.int32(0), np.int32(seed), variables, optimizer, average)

    def __call__(self, state: State, batch: Batch, rows: jax.Array) -> tuple[State, Metrics]:
        """Returns the next state, and the loss and other metrics of the whole global batch.

        `batch` has this device's examples, and `rows` their rows in the global batch.
        """
        progress = state.step / self.total_steps
        inputs = training_inputs(
            self.task, state.seed, state.step, batch, rows, progress, on_devices=True
        )
        dropout_key = jax.random.fold_in(Stream.DROPOUT.key(state.seed, state.step), rows[0])
        params = state.variables["params"]
        scales = self.task.rate_scales(params)

        grads, model_state, metrics = self._gradients(state.variables, scales, inputs, dropout_key)
        if not self.sync_batch_norm and "batch_stats" in model_state:
            # Once for all layers, so that every device still holds the same state.
            model_state["batch_stats"] = mean_over_devices(model_state["batch_stats"])
        if self.sam_rho:
            # optax.contrib.sam would keep a second copy of the weights in the optimiser's state.
            reach = self.sam_rho / (optax.tree.norm(grads) + 1e-12)
            uphill = state.variables | {"params": optax.tree.add_scale(params, reach, grads)}
            grads = self._gradients(uphill, scales, inputs, dropout_key)[0]

        updates, optimizer = self.optimizer.update(grads, state.optimizer, params)
        params = optax.apply_updates(params, jax.tree.map(jnp.multiply, updates, scales))
        variables = model_state | {"params": params}
        average = state.average
        if average is not None:
            # A shorter memory at first, or a short run would score mostly its initial weights.
            decay = jnp.minimum(self.ema_decay, (1 + state.step) / (10 + state.step))
            average = optax.incremental_update(variables, average, 1 - decay)
        return State(state.step + 1, state.seed, variables, optimizer, average), metrics

    def several(
        self, state: State, batches: Batch, rows: jax.Array, count: jax.Array
    ) -> tuple[State, Metrics]:
        """Takes a step on each of the first `count` stacked `batches`, and stacks their metrics.

        `count` is data, so that one program serves however soon the next pause comes.
        """
        most = len(jax.tree.leaves(batches)[0])

        @jax.jit  # So that finding the metrics' shapes does not trace the step a second time.
        def take(state: State, index: jax.Array) -> tuple[State, Metrics]:
            return self(state, jax.tree.map(lambda a: a[index], batches), rows)

        def advance(index: jax.Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
            state, columns = carry
            state, metrics = take(state, index)
            return state, {name: columns[name].at[index].set(metrics[name]) for name in metrics}

        names = jax.eval_shape(take, state, count)[1]
        empty = {name: jnp.zeros(most, jnp.float32) for name in names}
        return jax.lax.fori_loop(jnp.int32(0), count, advance, (state, empty))

    def _gradients(
        self, variables: Variables, scales: Tree, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[Tree, Variables, Metrics]:
        """The gradient of the mean loss over all devices and micro-batches."""
        model_state = {name: tree for name, tree in variables.items() if name != "params"}

        def objective(
            params: Tree, model_state: Variables, part: Batch, key: jax.Array
        ) -> tuple[jax.Array, Loss]:
            # A scale of 0 freezes a parameter, so its gradient need not be computed.
            params = jax.tree.map(lambda p, s: p if s else jax.lax.stop_gradient(p), params, scales)
            with sharing_statistics(self.sync_batch_norm), statistics_moving_by(self.norm_momentum):
                loss = self.task.loss(model_state | {"params": params}, part, key)
            return loss.total, loss

        def sums(model_state: Variables, part: Batch, key: jax.Array) -> tuple[Variables, Tree]:
            gradient = jax.grad(objective, has_aux=True)
            grads, loss = gradient(variables["params"], model_state, part, key)
            losses = {**loss.terms, "loss": loss.total}
            return loss.model_state, (grads, losses, loss.weight, loss.metrics)

        def add(carry: tuple[Variables, Tree], index: jax.Array) -> tuple[Tree, None]:
            model_state, totals = carry
            # Every n-th row, so that a micro-batch is the same on any number of devices.
            part = jax.tree.map(
                lambda a: a.reshape(-1, self.accumulate, *a.shape[1:])[:, index], inputs
            )
            model_state, more = sums(model_state, part, jax.random.fold_in(dropout_key, index))
            return (model_state, optax.tree.add(totals, more)), None

        if self.accumulate == 1:
            model_state, totals = sums(model_state, inputs, dropout_key)
        else:
            _, shapes = jax.eval_shape(sums, model_state, inputs, dropout_key)
            zeros = optax.tree.zeros_like(shapes)
            # On a CPU, XLA runs a convolution's gradient about ten times slower inside a loop.
            unroll = current_target().is_cpu
            (model_state, totals), _ = jax.lax.scan(
                add, (model_state, zeros), jnp.arange(self.accumulate), unroll=unroll
            )
        grads, losses, weight, metrics = sum_over_devices(totals)
        grads, losses = optax.tree.scale(1 / jnp.maximum(weight, 1), (grads, losses))
        examples = sum_over_devices(len(jax.tree.leaves(inputs)[0]))
        return grads, model_state, optax.tree.scale(1 / examples, metrics) | losses
