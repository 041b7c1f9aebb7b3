"""How kernels start. These are Flax's initialisers, in a form that is quick to compile."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer

Distribution = Literal["normal", "uniform"]
_LEAST_DRAWN = 4**8


@functools.partial(jax.jit, static_argnums=1)
def _first(values: jax.Array, shape: tuple[int, ...], factor: jax.Array) -> jax.Array:
    return values[: math.prod(shape)].reshape(shape) * factor


def _scaled(
    key: jax.Array, distribution: Distribution, shape: Sequence[int], factor: jax.Array
) -> jax.Array:
    """Each size of draw takes XLA most of a second to compile, so all kernels share a few.

    A value depends only on the key and on its place, so a longer draw starts with the same ones.
    """
    count = _LEAST_DRAWN
    while count < math.prod(shape):
        count *= 4
    if distribution == "uniform":
        return _first(jax.random.uniform(key, (count,), factor.dtype, -1), tuple(shape), factor)
    # `jax.random.normal`, with its factors multiplied in the order of JAX's own initialisers.
    lowest = np.nextafter(np.array(-1, factor.dtype), np.array(0, factor.dtype))
    values = jax.lax.erf_inv(jax.random.uniform(key, (count,), factor.dtype, lowest))
    return _first(values, tuple(shape), math.sqrt(2) * factor)


def normal(deviation: float) -> Initializer:
    """Flax's initialiser of that name, with the same argument and the same values."""

    def draw(
        key: jax.Array, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None
    ) -> jax.Array:
        return _scaled(key, "normal", shape, jnp.asarray(deviation, dtype or jnp.float32))

    return draw


def variance_scaling(
    scale: float, mode: Literal["fan_in", "fan_out", "fan_avg"], distribution: Distribution
) -> Initializer:
    """Flax's initialiser of that name, with the same arguments and the same values.

    Under `fan_avg`, a kernel counts as a linear layer on whole patches, unlike in Flax.
    """

    def draw(
        key: jax.Array, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None
    ) -> jax.Array:
        *window, inputs, outputs = shape
        area = math.prod(window)
        fan_in, fan_out = area * inputs, area * outputs
        fans = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + outputs) / 2}
        variance = jnp.asarray(scale / fans[mode], dtype or jnp.float32)
        factor = jnp.sqrt(variance if distribution == "normal" else 3 * variance)
        return _scaled(key, distribution, shape, factor)

    return draw


CONV_INIT = variance_scaling(2.0, "fan_out", "normal")
DEPTHWISE_INIT = variance_scaling(2.0, "fan_in", "normal")
FAN_IN_INIT = variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's own.
DENSE_INIT = normal(0.02)
LECUN_INIT = nn.initializers.lecun_normal()  # Flax's own.
XAVIER_INIT = variance_scaling(1.0, "fan_avg", "uniform")
