"""Refusing arrays that a function would get wrong, wherever that can be known."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp

from gbgm_jax.errors import require

_NARROWEST = 8  # A last axis that is shorter is taken for channels.
_MOST_BANDS = 16  # As satellites have.
_OVERSHOOT = 0.3  # Resizing and noise take floats a little past 0 and 1.


def require_channels_last(shape: tuple[int, ...]) -> None:
    """Refuses a `shape` that is not `[..., H, W, C]`, or whose last axis looks like a width."""
    layout = f"images must be [..., height, width, channels], not {shape}"
    require(len(shape) >= 3 and 0 not in shape[-3:], layout)
    height, width, channels = shape[-3:]
    is_a_cube = height == width != channels and height >= _NARROWEST
    has_bands = channels <= _MOST_BANDS and min(height, width) > 2 * channels
    require(
        channels < _NARROWEST or is_a_cube or has_bands,
        f"{layout}; move channels last with jnp.moveaxis(images, -3, -1), "
        "or give grey images an axis with images[..., None]",
    )


def require_known_white(images: jax.Array, remedy: str) -> None:
    """Refuses `images` but uint8 and floats from 0 to 1. Under `jit`, only their type is known."""
    wanted = "images must be uint8, or floats from 0 to 1"
    if images.dtype == jnp.uint8:
        return
    require(jnp.issubdtype(images.dtype, jnp.floating), f"{wanted}, not {images.dtype}; {remedy}")
    if isinstance(images, jax.core.Tracer) or not images.size:
        return
    with jax.ensure_compile_time_eval():  # They may be a constant in a function that is traced.
        low, high = float(images.min()), float(images.max())
    fits = low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT
    require(fits, f"{wanted}, but these run from {low:.3g} to {high:.3g}; {remedy}")


def in_colour[Function: Callable[..., Any]](function: Function) -> Function:
    """For a compiled `function(key, images, *, options)` that must know what white is."""

    @functools.wraps(function)
    def checked(key: jax.Array, images: jax.Array, **options: Any) -> Any:
        if not options.get("geometry_only"):
            require_known_white(images, "scale them, and normalise only afterwards")
        return function(key, images, **options)

    return cast(Function, checked)
