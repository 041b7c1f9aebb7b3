"""Builds the parts that tasks share from a config."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax
from ml_collections import ConfigDict

from gbgm_jax import masks, models
from gbgm_jax.augment.pipeline import Augmentation, Masking, Normalisation, Reusing
from gbgm_jax.data import Resizer
from gbgm_jax.errors import InputError, require, require_choice
from gbgm_jax.models.registry import NETWORKS

# How often each mask is used, and over what part of training that rises from zero.
_DEFAULT_PROBS = {
    "gbgm": 0.5,
    "gbgm_stochastic": 0.5,
    "random_blocks": 0.5,
    "random_erasing": 0.5,
    "gridmask": 0.8,
}
_DEFAULT_RAMPS = {"gridmask": 0.8}


def mask_function(config: ConfigDict, name: str) -> Callable[..., jax.Array]:
    """A built-in mask with its options from the `mask` section, or a user's `module:function`."""
    if ":" in name:
        return _users_function(name)
    require_choice("mask", name, ["none", *masks.MASKS])
    return functools.partial(masks.MASKS[name], **config[name].to_dict())


def _users_function(name: str) -> Callable[..., Any]:
    module, _, attribute = name.partition(":")
    if "" not in sys.path:  # The installed command does not look in the working folder by itself.
        sys.path.append("")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot load the mask {name}: {error}") from error
    return function


def build_masking(config: ConfigDict) -> Masking | None:
    """From the `mask` section."""
    if config.name == "none":
        return None
    return Masking(
        mask_function(config, config.name),
        _or_default(config.prob, _DEFAULT_PROBS.get(config.name, 1.0)),
        _or_default(config.ramp, _DEFAULT_RAMPS.get(config.name, 0.0)),
    )


def reuse_function(config: ConfigDict) -> Callable[..., tuple[jax.Array, jax.Array]]:
    """`masks.reuse` with its options from `model.maskanynet`."""
    accepted = inspect.signature(masks.reuse).parameters
    options = {key: value for key, value in config.model.maskanynet.items() if key in accepted}
    return functools.partial(masks.reuse, **options)


def build_reusing(config: ConfigDict) -> Reusing | None:
    settings = config.model.maskanynet
    if not settings.enabled:
        return None
    own = ":" in settings.strategy
    function = _users_function(settings.strategy) if own else reuse_function(config)
    return Reusing(function, settings.prob)


def _or_default(value: Any, default: Any) -> Any:
    return default if value is None else value


def model_options(config: ConfigDict) -> dict[str, Any]:
    """The options of `models.create` that decide what a trained model computes."""
    model = config.model
    options = {"image_size": model.input_size or config.data.image_size}
    if model.norm_epsilon is not None:
        require(model.name.startswith("vit_"), "model.norm_epsilon applies only to ViTs")
        options["norm_epsilon"] = model.norm_epsilon
    if model.maskanynet.enabled and model.maskanynet.fusion != "none":
        options["maskanynet"] = True
        options |= {key: model.maskanynet[key] for key in ("fusion", "cut", "ffa_depth")}
    return options


def decoder_options(config: ConfigDict) -> dict[str, Any]:
    """The keys of the task's own section that shape its network."""
    return {key: config[config.task][key] for key in decoder_defaults(config.task)}


def decoder_defaults(task: str) -> dict[str, Any]:
    makers = {
        "reconstruction": models.create_mae,
        "segmentation": models.create_segmenter,
        "detection": models.create_detector,
        "tampering": models.create_adcd,
    }
    defaults = makers[task].__kwdefaults__ or {} if task in makers else {}
    return {key: value for key, value in defaults.items() if key != "dropout"}


def build_network(config: ConfigDict, num_classes: int) -> Any:
    keys = ["drop_path", "remat", "frozen_stages"]
    if config.model.dropout:
        takes_it = config.task in ("classification", "segmentation")
        require(takes_it, f"model.dropout does not apply to {config.task}")
        keys.append("dropout")
    options = model_options(config) | decoder_options(config) | {k: config.model[k] for k in keys}
    model = NETWORKS.get(config.task, models.create)(config.model.name, num_classes, **options)
    stages = len(model.backbone.stages())
    require(
        config.model.frozen_stages <= stages,
        f"model.frozen_stages is {config.model.frozen_stages}, but the model has {stages} stages",
    )
    return model


def build_augmentation(config: ConfigDict) -> Augmentation:
    augment = config.augment
    return Augmentation(
        padding=augment.padding if augment.crop == "pad" else 0,
        padding_mode=augment.padding_mode,
        flip=augment.flip and not augment.alternate_flips,
        rotation=augment.rotation,
        policy=augment.policy,
        jitter=augment.jitter,
        fill=tuple(round(255 * value) for value in config.data.mean),
    )


def build_resizer(config: ConfigDict) -> Resizer:
    data = config.data
    scale = config.augment.scale if config.augment.crop == "resized" else None
    return Resizer(data.image_size, data.resize, data.crop_fraction, data.interpolation, scale)


def build_normalisation(config: ConfigDict) -> Normalisation:
    return Normalisation(config.data.mean, config.data.std)
