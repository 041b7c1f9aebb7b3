"""Matrix products, in the forms that are fast on a CPU."""

import math

import jax
import jax.numpy as jnp


def flat_product(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
    """Multiplies `[..., C]` by a kernel of `C` x `width` values, and returns `[..., width]`.

    Both are made matrices first, as XLA would otherwise transpose a whole grid for the kernel's
    gradient. It stands in for a dense layer's `dot_general`, whose further arguments it ignores.
    """
    width = kernel.shape[-1]
    return (x.reshape(-1, x.shape[-1]) @ kernel.reshape(-1, width)).reshape(*x.shape[:-1], width)


def bfloat16_product(x: jax.Array, kernel: jax.Array, *_: object, **__: object) -> jax.Array:
    """Like `flat_product` for float32 arrays, but it rounds both sides to bfloat16 first."""
    rows = x.reshape(-1, len(kernel))
    return _product(rows, kernel).reshape(*x.shape[:-1], -1)


def _accumulated(rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Unless the result is float32, XLA converts both sides to that, and runs at half the speed."""
    rounded = (side.astype(jnp.bfloat16) for side in (rows, columns))
    return jnp.dot(*rounded, preferred_element_type=jnp.float32)


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return _accumulated(x, kernel), (x.astype(jnp.bfloat16), kernel)


def _backward(saved: tuple[jax.Array, ...], cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    # XLA is as slow if the left side is transposed, so the reshapes hide that from it.
    split = x.reshape(len(x), -1, math.gcd(x.shape[1], 8))
    transposed = split.transpose(1, 2, 0).reshape(-1, len(x))
    return _accumulated(cotangent, kernel.T), _accumulated(transposed, cotangent)


_product = jax.custom_vjp(_accumulated)
_product.defvjp(_forward, _backward)
