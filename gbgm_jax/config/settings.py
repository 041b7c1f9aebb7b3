"""Every option of a run, typed, and which of them have an effect."""

import dataclasses
from collections.abc import Mapping

from flax import traverse_util

from gbgm_jax.data import Dataset, open_dataset
from gbgm_jax.data.memory import InMemory
from gbgm_jax.errors import require, require_choice
from gbgm_jax.options import Key, Use, Value, Values, option
from gbgm_jax.study.options import StudyOptions
from gbgm_jax.tasks import TASKS, ImageTask, Metric
from gbgm_jax.tasks.options import TaskSettings
from gbgm_jax.train.options import TrainOptions

Reasons = Mapping[str, str]  # For each key that has no effect, a sentence that says why.


def _check_seed(name: str, seed: int) -> None:
    require(0 <= seed < 2**31, f"{name} must be from 0 to {2**31 - 1}, not {seed}")


def check_task(key: str, name: str) -> None:
    """Refuses a task's `name` that is not registered."""
    hint = f"choose from {', '.join(TASKS)}, or pass the --config that registers it"
    require_choice(key, name, TASKS, otherwise=hint)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(TaskSettings):
    """A config once it has been read and checked.

    Attributes:
        values: The same options by dotted key, as a run stores them.
        given: The same before they were resolved, with None for what the config leaves open.
        chosen: The keys that the user set, with the values that she gave.
        in_memory: The data, if they were given as arrays or items.
    """

    seed: int = option(0, _check_seed, use=Use.SHARED)
    """Weights, order, crops, masks and dropout are separate streams of it."""
    task: str = option(next(iter(TASKS)), check_task, use=Use.SHARED)
    """Or [`multilabel`](data.md#several-labels-to-an-image), [`probe`](models.md#linear-probes),
    [`reconstruction`](reconstruction.md), [`segmentation`](segmentation.md),
    [`detection`](detection.md) or [`tampering`](tampering.md)."""
    train: TrainOptions = option(TrainOptions())
    study: StudyOptions = option(StudyOptions())
    values: Values
    given: Values
    chosen: Values
    in_memory: InMemory | None

    @property
    def task_class(self) -> type[ImageTask]:
        return TASKS[self.task]

    @property
    def metric(self) -> Metric:
        """The score that a study is judged by."""
        return self.task_class.metric_named(self.study.metric)

    def open_dataset(self, early_rules: bool = False) -> Dataset:
        """The data, with labels of the task's kind. See `EarlyDataOptions` for `early_rules`."""
        options = self.data.under_early_rules() if early_rules else self.data
        given = self.in_memory.found if self.in_memory else None
        return open_dataset(options, self.task_class.list_splits, self.train.keep_best, given)

    def with_seed(self, seed: int) -> "Settings":
        """The same settings under another `seed`."""
        return dataclasses.replace(self, seed=seed, values={**self.values, "seed": seed})

    def deciding(self) -> dict[str, Value]:
        """The values that decide what a run computes, by key."""
        keys, idle = declared_keys(), idle_keys(self.values)
        return {
            name: value
            for name, value in self.values.items()
            if name not in idle and Use.INCIDENTAL not in keys[name].use
        }

    def refuse_idle(self, spared: tuple[str, ...] = ()) -> None:
        """Refuses a chosen key that has no effect, unless it starts with one of `spared`."""
        chosen = {name: v for name, v in self.chosen.items() if not name.startswith(spared)}
        refuse_idle(chosen, idle_keys(self.values))


def declared_keys() -> dict[str, Key]:
    """Every key of the config, with the sections of all registered tasks."""
    keys = Settings.declared()
    for name, task in TASKS.items():
        keys |= task.options_class.declared(f"{name}.")
    return keys


def of_another_task(name: str, task: str) -> bool:
    """Whether the key `name` is in the section of a task other than `task`."""
    section = name.partition(".")[0]
    return section in TASKS and section != task


def nested(values: Values) -> dict[str, Value]:
    """Values by dotted key, as a dict for each section."""
    return dict(traverse_util.unflatten_dict(dict(values), sep="."))


def idle_keys(values: Values) -> Reasons:
    """The keys that have no effect under `values`. A key that is None decides nothing yet."""
    reasons, task_name = {}, values["task"]
    task = TASKS.get(task_name, ImageTask)
    for name, key in declared_keys().items():
        untaken = Use.BY_TASK in key.use and name not in task.takes
        if untaken or name.startswith(task.ignores) or of_another_task(name, task_name):
            reasons[name] = f"{name} does not apply to {task_name}"
        elif switch := key.switched_off_by(values):
            reasons[name] = f"{name} has no effect, since {switch} is {values[switch]!r}"
    return reasons


def refuse_idle(chosen: Values, idle: Reasons) -> None:
    """Raises an `InputError` for the first of the `chosen` keys that is `idle`.

    Asking for nothing, such as a label smoothing of 0 where there is none, is never refused.
    """
    keys = declared_keys()
    for name, value in chosen.items():
        if value or keys[name].initial:
            require(name not in idle, idle.get(name, ""))
