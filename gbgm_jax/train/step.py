"""The training state, and one step as a single device runs it."""

import dataclasses
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax.models.layers.basic import sharing_statistics
from gbgm_jax.streams import Stream
from gbgm_jax.target import current_target
from gbgm_jax.tasks import Task
from gbgm_jax.train.devices import mean_over_devices, sum_over_devices
from gbgm_jax.trees import Batch, Variables


@flax.struct.dataclass
class State:
    step: Any
    seed: Any  # Data, not a constant, so that one compiled step serves every seed.
    variables: Variables
    optimizer: optax.OptState
    average: Variables | None

    @property
    def scored(self) -> Variables:
        """The weights that are evaluated and exported."""
        return self.variables if self.average is None else self.average


def training_inputs(
    task: Task, seed: Any, step: Any, batch: Batch, rows: Any, progress: Any
) -> Batch:
    """Augments each example with keys from its row in the global batch, not from its device."""
    keys = [
        jax.vmap(jax.random.fold_in, (None, 0))(stream.key(seed, step), rows)
        for stream in (Stream.AUGMENT, Stream.MASKS)
    ]
    return jax.vmap(task.augment, (0, 0, 0, None))(keys[0], keys[1], batch, progress)


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    task: Task
    optimizer: optax.GradientTransformation
    total_steps: int
    accumulate: int = 1
    sam_rho: float = 0.0
    ema_decay: float = 0.0
    sync_batch_norm: bool = True

    def initial_state(self, seed: int, variables: Variables) -> State:
        optimizer = jax.jit(self.optimizer.init)(variables["params"])
        average = variables if self.ema_decay else None
        return State(np.int32(0), np.int32(seed), variables, optimizer, average)

    def __call__(
        self, state: State, batch: Batch, rows: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        progress = state.step / self.total_steps
        inputs = training_inputs(self.task, state.seed, state.step, batch, rows, progress)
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
            average = jax.tree.map(
                lambda old, new: old + (1 - decay) * (new - old), average, variables
            )
        return State(state.step + 1, state.seed, variables, optimizer, average), metrics

    def several(
        self, state: State, batches: Batch, rows: jax.Array, count: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        """A step on each of the first `count` stacked batches, with their metrics stacked too.

        `count` is data, so that one program serves however soon the next pause comes.
        """
        most = len(jax.tree.leaves(batches)[0])

        @jax.jit  # So that finding the metrics' shapes does not trace the step a second time.
        def take(state: State, index: jax.Array) -> tuple[State, dict[str, jax.Array]]:
            return self(state, jax.tree.map(lambda a: a[index], batches), rows)

        def advance(index: jax.Array, carry: Any) -> Any:
            state, metrics = take(carry[0], index)
            return state, {name: carry[1][name].at[index].set(metrics[name]) for name in metrics}

        names = jax.eval_shape(take, state, count)[1]
        empty = {name: jnp.zeros(most, jnp.float32) for name in names}
        return jax.lax.fori_loop(jnp.int32(0), count, advance, (state, empty))

    def _gradients(
        self, variables: Variables, scales: Any, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[Any, Variables, dict[str, jax.Array]]:
        """The gradient of the mean loss over all devices and micro-batches."""
        model_state = {name: tree for name, tree in variables.items() if name != "params"}

        def objective(params: Any, model_state: Variables, part: Batch, key: jax.Array) -> Any:
            params = jax.tree.map(lambda p, s: p if s else jax.lax.stop_gradient(p), params, scales)
            with sharing_statistics(self.sync_batch_norm):
                loss = self.task.loss(model_state | {"params": params}, part, key)
            return loss.total, loss

        def sums(model_state: Variables, part: Batch, key: jax.Array) -> tuple[Variables, Any]:
            grads, loss = jax.grad(objective, has_aux=True)(
                variables["params"], model_state, part, key
            )
            return loss.model_state, (grads, loss.total, loss.weight, loss.metrics)

        def add(carry: Any, index: jax.Array) -> tuple[Any, None]:
            # Every n-th row, so that a micro-batch is the same on any number of devices.
            part = jax.tree.map(
                lambda a: a.reshape(-1, self.accumulate, *a.shape[1:])[:, index], inputs
            )
            model_state, more = sums(carry[0], part, jax.random.fold_in(dropout_key, index))
            return (model_state, optax.tree.add(carry[1], more)), None

        if self.accumulate == 1:
            model_state, totals = sums(model_state, inputs, dropout_key)
        else:
            zeros = optax.tree.zeros_like(jax.eval_shape(sums, model_state, inputs, dropout_key)[1])
            # On a CPU, XLA runs a convolution's gradient about ten times slower inside a loop.
            unroll = current_target().is_cpu
            (model_state, totals), _ = jax.lax.scan(
                add, (model_state, zeros), jnp.arange(self.accumulate), unroll=unroll
            )
        grads, total, weight, metrics = sum_over_devices(totals)
        grads, loss = optax.tree.scale(1 / jnp.maximum(weight, 1), (grads, total))
        examples = sum_over_devices(len(jax.tree.leaves(inputs)[0]))
        return grads, model_state, optax.tree.scale(1 / examples, metrics) | {"loss": loss}
