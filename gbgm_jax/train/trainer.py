"""Everything that a config builds for training, short of the loop itself."""

import dataclasses
import math

import jax
import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.data import Dataset, Examples
from gbgm_jax.errors import require
from gbgm_jax.options import Values
from gbgm_jax.streams import Stream
from gbgm_jax.train.checkpoints import from_dicts
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator
from gbgm_jax.train.feed import Feed
from gbgm_jax.train.optimizers import build_optimizer, build_schedule
from gbgm_jax.train.step import State, Step, training_inputs
from gbgm_jax.train.stepper import Stepper
from gbgm_jax.trees import Tree

# Up to these sizes, an accelerator is done with a step about as soon as Python has started it.
_SMALL_BATCH_BYTES, _SMALL_MODEL_VALUES = 4 << 20, 30_000_000
_STEPS_PER_CALL = 16
_USUAL_NORM_MOMENTUM, _MEMORIES_IN_A_RUN = 0.1, 10


def _norm_momentum(wanted: float, steps: int) -> float:
    """A slow momentum is raised for a short run, whose statistics would stay the initial ones."""
    return wanted and max(wanted, min(_USUAL_NORM_MOMENTUM, _MEMORIES_IN_A_RUN / max(steps, 1)))


class Trainer:
    """Building one compiles nothing, and reads only the first example of each split.

    It does not depend on the seed, so runs that differ only in that can share what it compiles.

    Args:
        settings: From `config.resolve`.
        dataset: By default, the one that `settings` name.
        devices: By default, this host's first `train.devices`.
    """

    def __init__(
        self, settings: Settings, dataset: Dataset | None = None, devices: Devices | None = None
    ) -> None:
        train, data = settings.train, settings.data
        self.dataset = dataset = dataset or settings.open_dataset()
        self.devices = devices or Devices.first(train.devices)
        if not train.devices:  # A recipe with a small batch must run on a large machine too.
            self.devices = self.devices.at_most(train.batch_size // train.accumulate)
        parts = self.devices.total * train.accumulate
        require(
            train.batch_size % parts == 0,
            f"train.batch_size ({train.batch_size}) must be a multiple of {parts}: "
            f"{self.devices.total} devices times train.accumulate",
        )
        self.dtype = self.devices.target.dtype(train.dtype)
        with self.devices.target.chosen():
            self.task = settings.task_class(settings, dataset.class_names)
        training, scored = dataset.remembering
        self._cache_bytes = data.cache_mb << 20
        examples, eval_examples = self.task.examples(
            dataclasses.replace(dataset, train=training, eval=scored)
        )
        self.steps_per_epoch = examples.count / train.batch_size
        self.steps = train.steps or math.ceil(round(train.epochs * self.steps_per_epoch, 6))
        if not self.task.takes_steps:
            self.steps = 0
        self.train_examples = dataclasses.replace(
            examples, run_length=self.steps * train.batch_size
        )
        self.warmup = train.warmup_of(self.steps, self.steps_per_epoch)
        self.schedule = jax.jit(build_schedule(train, self.steps, self.warmup))
        self.step = Step(
            self.task,
            build_optimizer(train, self.schedule, self.warmup),
            self.steps,
            train.accumulate,
            train.sam_rho,
            train.ema_decay,
            train.sync_batch_norm,
            _norm_momentum(settings.model.norm_momentum, self.steps),
        )
        loading: Values = {"workers": data.workers, "resident_bytes": data.resident_mb << 20}
        self.feed = Feed(self.train_examples, self.devices, train.batch_size, **loading)
        most = train.steps_per_call or self._steps_per_call()
        self.stepper = Stepper(self.step, self.feed, self.devices, most)

        def evaluator(examples: Examples) -> Evaluator:
            size = train.batch_size // train.accumulate
            return Evaluator(self.task.statistics, examples, self.devices, size, **loading)

        self.evaluator, self.chooser = evaluator(eval_examples), None
        # A split that is read only once is not worth the memory.
        if not self.feed.resident_bytes and self.steps > self.steps_per_epoch:
            training.keep_up_to(self._cache_bytes)
        if not self.evaluator.feed.resident_bytes and train.eval_every_epochs:
            scored.keep_up_to(self._cache_bytes)
        if dataset.choice:
            self.chooser = evaluator(self.task.examples_of(dataset.choice))
        # Tracing raises any error in a mask's options now, before weights are made or fetched.
        example, rows = self.train_examples.make(0, None), np.arange(train.batch_size)
        batch = jax.tree.map(
            lambda a: jax.ShapeDtypeStruct((len(rows), *a.shape), a.dtype), example
        )
        jax.eval_shape(lambda batch: training_inputs(self.task, 0, 0, batch, rows, 0.0), batch)

    def _steps_per_call(self) -> int:
        # On a CPU, XLA runs a convolution's gradient about ten times slower inside a loop.
        if self.devices.target.is_cpu or self.feed.batch_bytes > _SMALL_BATCH_BYTES:
            return 1
        values = sum(leaf.size for leaf in jax.tree.leaves(self.task.abstract_variables()))
        return _STEPS_PER_CALL if values <= _SMALL_MODEL_VALUES else 1

    def initial_state(self, seed: int) -> State:
        """The state at step 0 under this `seed`, on the host."""
        variables = self.task.initial_variables(Stream.WEIGHTS.key(seed))
        variables = self.task.fitted_variables(variables, self.train_examples)
        return self.step.initial_state(seed, variables)

    def abstract_state(self) -> State:
        """The state's shapes and dtypes, without making it."""
        return jax.eval_shape(
            lambda v: self.step.initial_state(0, v), self.task.abstract_variables()
        )

    def restored_state(self, saved: dict[str, Tree]) -> State:
        """The state that a checkpoint's `saved` dicts hold."""
        template = self.abstract_state()
        if saved["step"] == self.steps:  # No step follows, so the optimiser's state is not kept.
            template = dataclasses.replace(template, optimizer=None)
        return from_dicts(template, saved)

    def expect_further_runs(self) -> None:
        """Keeps both splits decoded, for every trainer of this data set."""
        for split in self.dataset.remembering:
            split.keep_up_to(self._cache_bytes)

    @property
    def feeds(self) -> list[Feed]:
        """Those for training, for scoring, and for choosing the best epoch if that is done."""
        return [self.feed, *(one.feed for one in (self.evaluator, self.chooser) if one)]
