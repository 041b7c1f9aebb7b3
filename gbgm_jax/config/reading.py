"""Reads a config, once: checks it, and fills in the values that depend on others."""

import dataclasses
import os

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.augment.pipeline import ANOTHER_IMAGE
from gbgm_jax.config.base import chosen_values, flatten
from gbgm_jax.config.overriding import checked_copy
from gbgm_jax.config.settings import Settings, declared_keys, of_another_task
from gbgm_jax.errors import require, require_choice, require_range
from gbgm_jax.files import not_a_url
from gbgm_jax.models.weights.loading import architecture
from gbgm_jax.options import Use, Value, Values
from gbgm_jax.tasks import TASKS


def portable_values(config: ConfigDict) -> dict[str, Value]:
    """The task's values by dotted key, such that they mean the same from any working folder."""
    values, keys = flatten(checked_copy(config).to_dict()), declared_keys()
    for name, value in values.items():
        if Use.PATH in keys[name].use and value != keys[name].default:
            path = os.path.expanduser(not_a_url(value))
            values[name] = os.path.abspath(path) if os.path.exists(path) else value
    return {name: v for name, v in values.items() if not of_another_task(name, values["task"])}


def read(config: ConfigDict) -> Settings:
    """Checks a config that is already complete, or whose model is not needed.

    Args:
        config: It is not changed, and its pretrained weights are not looked at.

    Returns:
        Its typed settings.
    """
    return _settings(portable_values(config), chosen_values(config))


def resolve(config: ConfigDict) -> Settings:
    """Checks a config, and completes it from its pretrained weights, its mask and its task.

    Args:
        config: It is not changed.

    Returns:
        Settings that are enough to rebuild the run.
    """
    values, chosen = portable_values(config), chosen_values(config)
    given, settings = dict(values), _settings(values, chosen)
    model = settings.model
    if model.name or not model.pretrained:
        require_choice("model", model.name, models.BACKBONES)
    if model.pretrained:
        values |= _from_weights(settings, values)
    if settings.mask.name != "none":
        values["mask.prob"], values["mask.ramp"] = settings.mask.schedule()
    values |= settings.task_class.completed(_settings(values, chosen))
    return dataclasses.replace(_settings(values, chosen), given=given)


def _from_weights(settings: Settings, values: Values) -> Values:
    """The model's name, and what its card says about the keys that are not set."""
    model = settings.model
    card = models.read_card(model.pretrained)
    said = flatten(dataclasses.asdict(card.preprocessing), "data.")
    said |= flatten(card.decoder, f"{card.task}.")
    said["model.norm_epsilon"] = card.options.get("norm_epsilon")
    unset = {name: said[name] for name in said if name in values and values[name] is None}
    return unset | {"model.name": architecture(model.pretrained, card, model.name)}


def _settings(given: Values, chosen: Values) -> Settings:
    keys, task_name = declared_keys(), given["task"]
    values, task = dict(given), TASKS[task_name]
    for name, value in given.items():
        key = keys[name]
        # A recipe may have set, for its own task, what this one does not take.
        untaken = Use.BY_TASK in key.use and name not in task.takes
        if value is None or (untaken and Use.FROM_WEIGHTS not in key.use):
            values[name] = key.default
        elif key.check:
            key.check(name, value)
        elif key.kind in (int, float):
            require(value >= 0, f"{name} must not be negative, not {value}")
    crop = values["augment.crop"]
    require(
        crop in task.crops,
        f"augment.crop={crop} does not apply to {task_name}; use {' or '.join(task.crops)}",
    )
    if crop in ("resized", "scaled"):
        most = 1 if crop == "resized" else float("inf")
        require_range("augment.scale", values["augment.scale"], most)
    require(
        values["mask.fill"] != ANOTHER_IMAGE or "mix.name" in task.takes,
        f"mask.fill={ANOTHER_IMAGE} does not apply to {task_name}, whose labels cannot be mixed",
    )
    own = task.options_class.read(values, f"{task_name}.")
    return Settings.read(values, own=own, values=values, given=dict(given), chosen=chosen)
