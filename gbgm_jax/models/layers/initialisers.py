"""How kernels start."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import flax.linen as nn
import jax
from jax.nn.initializers import Initializer


def variance_scaling(
    scale: float,
    mode: Literal["fan_in", "fan_out", "fan_avg"],
    distribution: Literal["normal", "uniform"],
) -> Initializer:
    """Flax's initialiser of that name, with the same arguments and the same values.

    It draws a matrix with the kernel's fan, which XLA compiles five times as fast as four axes.
    Under `fan_avg`, a kernel counts as a linear layer on whole patches, unlike in Flax.
    """
    usual = nn.initializers.variance_scaling(scale, mode, distribution)

    def draw(
        key: jax.Array, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None
    ) -> jax.Array:
        *window, inputs, outputs = shape
        area = math.prod(window)
        matrix = (area * inputs, outputs) if mode != "fan_out" else (inputs, area * outputs)
        return usual(key, matrix, dtype, out_sharding).reshape(shape)

    return draw


CONV_INIT = variance_scaling(2.0, "fan_out", "normal")
DEPTHWISE_INIT = variance_scaling(2.0, "fan_in", "normal")
FAN_IN_INIT = variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's own.
DENSE_INIT = nn.initializers.normal(0.02)
LECUN_INIT = nn.initializers.lecun_normal()  # Flax's own.
XAVIER_INIT = variance_scaling(1.0, "fan_avg", "uniform")
