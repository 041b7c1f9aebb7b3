"""Builds the parts that tasks share from their options."""

import dataclasses
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax

from gbgm_jax import masks
from gbgm_jax.augment.mixing import MIXES
from gbgm_jax.augment.options import MaskOptions, MixOptions, check_mask_name
from gbgm_jax.augment.pipeline import Augmentation, Masking, Mixing, Reusing, is_mixing
from gbgm_jax.data import Resizer
from gbgm_jax.errors import InputError, require
from gbgm_jax.models.options import MaskAnyNetOptions
from gbgm_jax.options import Value, Values, is_users
from gbgm_jax.tasks.options import TaskSettings

ReuseFunction = Callable[..., tuple[jax.Array, jax.Array]]
# The options of a backbone that other keys of the config set.
OWN_KEYS = (
    *("image_size", "image_width", "in_channels", "norm_epsilon", "drop_path", "remat"),
    *("frozen_stages", "dropout", "maskanynet", "fusion", "cut", "ffa_depth"),
)


def mask_function(options: MaskOptions, name: str) -> Callable[..., jax.Array]:
    """The built-in mask of this `name` with its `options`, or a user's `module:function`."""
    check_mask_name("mask", name)
    if is_users(name):
        return users_function(name, options.options)
    return functools.partial(masks.MASKS[name], **options.arguments(name))


def users_function(name: str, arguments: Values | None = None) -> Callable[..., Any]:
    """Imports the user's `module:function` of this `name`, and gives it keyword `arguments`."""
    module, _, attribute = name.partition(":")
    if "" not in sys.path:  # The installed command does not look in the working folder by itself.
        sys.path.append("")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot load {name}: {error}") from error
    if not arguments:
        return function
    try:
        inspect.signature(function).bind_partial(**arguments)
    except TypeError as error:
        raise InputError(f"{name} {error}") from error
    return functools.partial(function, **arguments)


def build_mixing(options: MixOptions) -> Mixing | None:
    """The mixing function that `options` name, with how often it is used; None if there is none."""
    if options.name == "none":
        return None
    if options.name in MIXES:
        return Mixing(functools.partial(MIXES[options.name], **options.arguments(options.name)))
    function = users_function(options.name, options.options)
    require(is_mixing(function), f"{options.name} must take (key, images, labels) to mix")
    return Mixing(function, 1.0 if options.prob is None else options.prob)


def build_masking(options: MaskOptions) -> Masking | None:
    """The mask that `options` name, with how often it is used; None if there is none."""
    if options.name == "none":
        return None
    function = mask_function(options, options.name)
    require(not is_mixing(function), f"{options.name} takes labels, so give it as mix.name")
    return Masking(function, *options.schedule())


def reuse_function(options: MaskAnyNetOptions) -> ReuseFunction:
    """`masks.reuse`, with its arguments from `options`."""
    return functools.partial(masks.reuse, **options.reuse)


def build_reusing(options: MaskAnyNetOptions) -> Reusing | None:
    """MaskAnyNet's mask, with how often it is used; None unless `options` enable it."""
    if not options.enabled:
        return None
    strategy = options.reuse["strategy"]
    function = users_function(strategy) if is_users(strategy) else reuse_function(options)
    return Reusing(function, options.prob)


def backbone_options(settings: TaskSettings) -> dict[str, Value]:
    """Those arguments of `models.create_backbone` that decide what a trained model computes."""
    model, second = settings.model, settings.model.maskanynet
    data, given = settings.data, model.options or {}
    if is_users(model.name):
        given = {"arguments": given}
    if model.input_size:
        width = round(data.image_width * model.input_size / data.image_size)
        data = dataclasses.replace(data, image_size=model.input_size, image_width=width)
    for name in given.keys() & set(OWN_KEYS):
        raise InputError(f"model.options cannot set {name}, which has a key of its own")
    options: dict[str, Value] = {**data.shape_options, **given}
    if model.norm_epsilon is not None:
        require(model.name.startswith("vit"), "model.norm_epsilon applies only to ViTs")
        options["norm_epsilon"] = model.norm_epsilon
    if second.enabled and second.fusion != "none":
        options.update(
            maskanynet=True, fusion=second.fusion, cut=second.cut, ffa_depth=second.ffa_depth
        )
    return options


def build_augmentation(settings: TaskSettings) -> Augmentation:
    """The steps of `settings.augment` that run on the device."""
    augment = settings.augment
    return Augmentation(
        padding=augment.padding if augment.crop == "pad" else 0,
        padding_mode=augment.padding_mode,
        flip=augment.flip and not augment.alternate_flips,
        rotation=augment.rotation,
        policy=augment.policy,
        jitter=augment.jitter,
        hue=augment.hue,
        fill=tuple(round(255 * value) for value in settings.data.mean),
        policy_options=augment.policy_arguments,
    )


def build_resizer(settings: TaskSettings) -> Resizer:
    """What brings an image to `settings.data.image_size`, on the host."""
    data, scale = settings.data, settings.augment.scale_for("resized")
    shape = data.image_width, data.channels
    return Resizer(
        data.image_size, data.resize, data.crop_fraction, data.interpolation, scale, *shape
    )
