"""Matrix products, in the forms that are fast on a CPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp


def flat_product(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """Along the last axis of `x`, as two matrices. Stands in for a dense layer's `dot_general`.

    With more axes, XLA transposes a whole grid for the kernel's gradient.
    """
    width = kernel.shape[-1]
    return (x.reshape(-1, x.shape[-1]) @ kernel.reshape(-1, width)).reshape(*x.shape[:-1], width)


def bfloat16_product(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """Stands in for a dense layer's `dot_general`: rounds both sides, and returns float32."""
    rows = x.reshape(-1, len(kernel))
    return _product(rows, kernel).reshape(*x.shape[:-1], -1)


def _accumulated(rows: jax.Array, columns: jax.Array) -> jax.Array:
    # XLA converts both sides to float32, at half the speed, unless the result is float32.
    rounded = (side.astype(jnp.bfloat16) for side in (rows, columns))
    return jnp.dot(*rounded, preferred_element_type=jnp.float32)


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Any]:
    return _accumulated(x, kernel), (x.astype(jnp.bfloat16), kernel)


def _backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    # It also does so if the left side is transposed, and it sees through a plain `x.T`.
    split = x.reshape(len(x), -1, math.gcd(x.shape[1], 8))
    transposed = split.transpose(1, 2, 0).reshape(-1, len(x))
    return _accumulated(cotangent, kernel.T), _accumulated(transposed, cotangent)


_product = jax.custom_vjp(_accumulated)
_product.defvjp(_forward, _backward)
