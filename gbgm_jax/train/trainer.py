"""Everything that a config builds for training, short of the loop itself."""

import math
from typing import Any

import jax
from ml_collections import ConfigDict

from gbgm_jax.data import Dataset
from gbgm_jax.errors import require
from gbgm_jax.streams import Stream
from gbgm_jax.tasks import build_task
from gbgm_jax.train.checkpoints import from_dicts
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator
from gbgm_jax.train.feed import Feed
from gbgm_jax.train.optimizers import build_optimizer, build_schedule
from gbgm_jax.train.step import State, Step


class Trainer:
    """Building one compiles nothing, and reads only the first example of each split.

    It does not depend on the seed, so runs that differ only in that can share what it compiles.
    """

    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        train, self.dataset = config.train, dataset
        self.devices = Devices.first(train.devices)
        parts = self.devices.total * train.accumulate
        require(
            train.batch_size % parts == 0,
            f"train.batch_size ({train.batch_size}) must be a multiple of {parts}: "
            f"{self.devices.total} devices times train.accumulate",
        )
        self.task = build_task(config, dataset.class_names)
        self.train_examples, eval_examples = self.task.examples(dataset)
        self.steps_per_epoch = self.train_examples.count / train.batch_size
        self.steps = train.steps or math.ceil(round(train.epochs * self.steps_per_epoch, 6))
        self.schedule = jax.jit(build_schedule(train, self.steps, self.steps_per_epoch))
        self.step = Step(
            self.task,
            build_optimizer(train, self.schedule),
            self.steps,
            train.accumulate,
            train.sam_rho,
            train.ema_decay,
        )
        self.parallel_step = self.devices.map(self.step, donate_first=True)
        loading = {"workers": config.data.workers, "resident_bytes": config.data.resident_mb << 20}
        self.feed = Feed(self.train_examples, self.devices, train.batch_size, **loading)
        eval_batch = train.batch_size // train.accumulate
        self.evaluator = Evaluator(
            self.task.statistics, eval_examples, self.devices, eval_batch, **loading
        )
        # Tracing raises any error in a mask's options now, before weights are made or fetched.
        key = jax.eval_shape(jax.random.key, 0)
        jax.eval_shape(self.task.augment, key, key, self.train_examples.make(0, None), 0.0)

    def initial_state(self, seed: int) -> State:
        return self.step.initial_state(seed, self.task.initial_variables(Stream.WEIGHTS.key(seed)))

    def abstract_state(self) -> State:
        return jax.eval_shape(
            lambda v: self.step.initial_state(0, v), self.task.abstract_variables()
        )

    def restored_state(self, saved: dict[str, Any]) -> State:
        return from_dicts(self.abstract_state(), saved)

    def release_data(self) -> None:
        self.feed.release()
        self.evaluator.feed.release()

    def evaluate(self, replicated: State) -> dict[str, float]:
        return self.task.summarise(self.evaluator(replicated.scored))
