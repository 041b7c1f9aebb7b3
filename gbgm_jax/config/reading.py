"""Reads a config, once: checks it, and fills in the values that depend on others."""

import dataclasses
import os

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.augment.pipeline import ANOTHER_IMAGE
from gbgm_jax.config.base import chosen_values, flatten
from gbgm_jax.config.overriding import checked_copy
from gbgm_jax.config.settings import Settings, declared_keys, of_another_task
from gbgm_jax.data.memory import MEMORY, Data, in_memory
from gbgm_jax.errors import require, require_choice, require_range
from gbgm_jax.files import not_a_url
from gbgm_jax.models.backbones.own import ModelFunction
from gbgm_jax.models.options import ModelOptions
from gbgm_jax.models.weights.loading import architecture
from gbgm_jax.options import Use, Value, Values, is_users
from gbgm_jax.tasks import TASKS
from gbgm_jax.tasks.builders import OWN_KEYS, users_function
from gbgm_jax.train.options import TrainOptions


def portable_values(config: ConfigDict) -> dict[str, Value]:
    """The task's values by dotted key, such that they mean the same from any working folder."""
    values, keys = flatten(checked_copy(config).to_dict()), declared_keys()
    for name, value in values.items():
        if Use.PATH in keys[name].use and value != keys[name].default:
            path = os.path.expanduser(not_a_url(value))
            values[name] = os.path.abspath(path) if os.path.exists(path) else value
    values |= _exempt_from_scaling(chosen_values(config))
    return {name: v for name, v in values.items() if not of_another_task(name, values["task"])}


def _exempt_from_scaling(chosen: Values) -> Values:
    """A recipe's rate and warm-up follow the batch and the run's length, and a user's do not."""
    values: dict[str, Value] = {}
    if "train.learning_rate" in chosen and "train.rate_batch_size" not in chosen:
        values["train.rate_batch_size"] = 0
    warms_up = chosen.get("train.warmup_epochs") or chosen.get("train.warmup_steps")
    if warms_up and "train.most_warmup" not in chosen:
        values["train.most_warmup"] = 1.0
    return values


def _for_the_batch(train: TrainOptions) -> Values:
    """The rate that is used. It is stored in place of the recipe's, and never scaled again."""
    share = train.batch_size / (train.rate_batch_size or train.batch_size)
    rate = train.learning_rate * share**train.rate_power
    return {"train.learning_rate": rate, "train.rate_batch_size": 0}


def read(config: ConfigDict) -> Settings:
    """Checks a config that is already complete, or whose model is not needed.

    Args:
        config: It is not changed, and its pretrained weights are not looked at.

    Returns:
        Its typed settings.
    """
    return _settings(portable_values(config), chosen_values(config))


def resolve(
    config: ConfigDict, *, data: Data = None, model: ModelFunction | None = None
) -> Settings:
    """Checks a config, and completes it from its pretrained weights, its mask and its task.

    Args:
        config: It is not changed.
        data: As for `train`, in place of `data.source`.
        model: As for `train`, in place of `model.name`.

    Returns:
        Settings that are enough to rebuild the run.
    """
    values, chosen = portable_values(config), chosen_values(config)
    memory, name = None if data is None else in_memory(data), values["model.name"]
    if memory:
        require(TASKS[values["task"]].takes_arrays, f"{values['task']} needs its data as files")
        require(chosen.get("data.source", MEMORY) == MEMORY, "give data or data.source, not both")
        values["data.source"] = MEMORY
        values["data.channels"] = values["data.channels"] or memory.channels
    if model is not None:
        require(
            is_users(name) or not chosen.get("model.name"), "give model or model.name, not both"
        )
        values["model.name"] = models.register(model, name if is_users(name) else "")
    elif is_users(name) and name not in models.BACKBONES:
        models.register(users_function(name), name)
    given = dict(values)
    options = _settings(values, chosen).model
    if options.name or not options.pretrained:
        require_choice("model", options.name, models.BACKBONES)
    if options.pretrained:
        values |= _from_weights(options, values)
    if memory and memory.sides:
        values |= _from_sides(values, given, *memory.sides)
    settings = _settings(values, chosen)
    values |= _for_the_batch(settings.train)
    if settings.mask.name != "none":
        values["mask.prob"], values["mask.ramp"] = settings.mask.schedule()
    values |= settings.task_class.completed(_settings(values, chosen))
    return dataclasses.replace(_settings(values, chosen), given=given, in_memory=memory)


def _from_weights(model: ModelOptions, values: Values) -> Values:
    """The model's name, and what its card says about the keys that are not set."""
    card = models.read_card(model.pretrained)
    name = architecture(model.pretrained, card, model.name)
    said = flatten(dataclasses.asdict(card.preprocessing), "data.")
    if values["data.image_size"] is not None:  # The width went with another height.
        del said["data.image_width"]
    said |= flatten(card.decoder, f"{card.task}.")
    said["model.norm_epsilon"] = card.options.get("norm_epsilon")
    unset = {key: said[key] for key in said if key in values and values[key] is None}
    options = {key: value for key, value in card.options.items() if key not in OWN_KEYS}
    options = options.get("arguments", options)  # Those of a user's own model.
    if card.is_an_encoder and values["task"] != card.task:
        options = {"pooling": "mean"} | options  # Nothing has trained its class token to sum up.
    return unset | {"model.name": name, "model.options": options | (model.options or {}) or None}


def _from_sides(values: Values, given: Values, height: int, width: int) -> Values:
    """Images of one shape keep it, and their size unless the config or the weights have one."""
    size = values["data.image_size"] or height
    if given["data.image_width"] is not None:
        return {"data.image_size": size}
    return {
        "data.image_size": size,
        "data.image_width": round(size * width / height) * (width != height),
    }


def _for_channels(name: str, values: Values, chosen: Values) -> tuple[float, ...]:
    """A mean or a deviation for RGB follows a pretrained stem to any other number of channels."""
    numbers, channels = tuple(values[name]), values["data.channels"]
    if len(numbers) == channels:
        return numbers
    adapts = len(numbers) == 3 and name not in chosen
    require(adapts, f"{name} needs a number for each of the {channels} channels")
    return (sum(numbers) / 3,) if channels == 1 else (numbers * channels)[:channels]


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
    is_usual = values["data.channels"] == 3 and not values["data.image_width"]
    require(
        is_usual or "data.channels" in task.takes,
        f"data.channels and data.image_width do not apply to {task_name}",
    )
    values |= {name: _for_channels(name, values, chosen) for name in ("data.mean", "data.std")}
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
    return Settings.read(
        values, own=own, values=values, given=dict(given), chosen=chosen, in_memory=None
    )
