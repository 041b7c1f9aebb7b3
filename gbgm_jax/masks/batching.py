"""Turns a random function of one image into a compiled function of any batch."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import jax

from gbgm_jax.errors import require, require_fraction
from gbgm_jax.masks.checks import require_channels_last

_CHANCE = 1 << 30  # Far from the numbers that a mask itself folds into its key.


def per_image[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles `function(key, image, *, options)` into one that takes `[..., H, W, C]` images.

    Each image gets a key of its own, and every result gets the images' leading axes. Options are
    compile-time constants, except `valid`, which is a `[..., H, W]` array.
    """
    parameters = inspect.signature(function).parameters.values()
    static = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "valid"]

    @functools.wraps(function)
    def batched(key: jax.Array, images: jax.Array, **options: Any) -> Any:
        require_channels_last(images.shape)
        arrays = {"images": images}
        if (valid := options.pop("valid", None)) is not None:
            shape = images.shape[:-1]
            require(valid.shape == shape, f"valid must have the shape {shape}, not {valid.shape}")
            arrays["valid"] = valid
        batch = images.shape[:-3]
        if not batch:
            return function(key, **arrays, **options)
        count = math.prod(batch)
        flat = {name: a.reshape(count, *a.shape[len(batch) :]) for name, a in arrays.items()}
        out = jax.vmap(functools.partial(function, **options))(jax.random.split(key, count), **flat)
        return jax.tree.map(lambda a: a.reshape(*batch, *a.shape[1:]), out)

    return cast(Function, jax.jit(batched, static_argnames=static))


def sometimes(key: jax.Array, prob: float, keep: jax.Array) -> jax.Array:
    """One image's `keep` with the chance `prob`, and otherwise a mask that hides nothing."""
    require_fraction("prob", prob)
    if prob == 1:
        return keep
    return keep | (jax.random.uniform(jax.random.fold_in(key, _CHANCE)) >= prob)
