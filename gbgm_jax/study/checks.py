"""What a study refuses before it trains anything."""

import itertools
from collections.abc import Collection, Mapping

from gbgm_jax.config import Settings
from gbgm_jax.config.settings import Reasons, idle_keys, refuse_idle
from gbgm_jax.errors import require
from gbgm_jax.study.methods import CONTROL_KEYS

# Methods may differ in these alone, for their step times.
_OF_THE_SPEED = ("train.devices", "train.steps_per_call", "model.remat")


def refuse_twins(methods: Mapping[str, Settings], begun: Collection[str] = ()) -> None:
    """Refuses two `methods` that would train one model in one way, unless both have `begun` to."""
    effective = {}
    for name, method in methods.items():
        effective[name] = method.deciding() | {key: method.values[key] for key in _OF_THE_SPEED}
    for first, second in itertools.combinations(methods, 2):
        require(
            effective[first] != effective[second] or {first, second} <= set(begun),
            f"the methods {first} and {second} have the same settings under this config",
        )


def refuse_unread(
    settings: Settings, methods: Mapping[str, Settings], flags: Collection[str] = ()
) -> None:
    """Refuses a key that the user set, and that none of the `methods` reads.

    A config may serve `train` as well, so a key that has an effect there passes, unless it is
    among the `flags` of this very command.
    """
    idle_in_training, unread = idle_keys(settings.values), {}
    idle = {name: idle_keys(method.values) for name, method in methods.items()}
    for key, value in settings.chosen.items():
        heirs = (key, CONTROL_KEYS.get(key, key))
        is_read = any(_reads(methods[m], idle[m], heir, value) for m in methods for heir in heirs)
        if not is_read and (key in flags or key in idle_in_training):
            unread[key] = f"{key} has no effect on any of the methods {', '.join(methods)}"
    if settings.study.custom and not settings.study.custom.keys() & methods.keys():
        unread["study.custom"] = "study.custom has no effect, since study.methods names none of it"
    refuse_idle(settings.chosen, unread)


def _reads(method: Settings, idle: Reasons, key: str, value: object) -> bool:
    return key not in idle and (key not in method.chosen or method.values[key] == value)


def check_options(settings: Settings, shard: tuple[int, int]) -> None:
    """Refuses study options in `settings` that have no effect, or that do not suit the `shard`."""
    study = settings.study
    settings.task_class.metric_named(study.metric)
    if study.precision:
        require(shard[1] == 1, "study.precision decides seed by seed, so it cannot run in shards")
        require(
            2 < study.seeds <= study.max_seeds,
            "with study.precision, study.seeds must be from 3 to study.max_seeds",
        )
    idle = {}
    if not study.sweep:
        idle["study.sweep_seeds"] = "study.sweep_seeds has no effect without study.sweep"
    if not settings.task_class.has_robustness() and study.robustness:
        idle["study.robustness"] = f"study.robustness does not apply to {settings.task}"
    refuse_idle(settings.chosen, idle)
