"""Attention, in the fastest form that the target can train."""

import jax
import jax.numpy as jnp

from gbgm_jax.target import current_target

_WIDEST_FUSED_HEAD = 128


def attend(
    query: jax.Array, key: jax.Array, value: jax.Array, bias: jax.Array | None = None
) -> jax.Array:
    """Scaled dot-product attention.

    Args:
        query: `[N, T, heads, C]`.
        key: `[N, S, heads, C]`.
        value: `[N, S, heads, C]`.
        bias: Added to the `[N, heads, T, S]` logits.

    Returns:
        An array with the shape and dtype of `query`.
    """
    target, dtype, width = current_target(), query.dtype, query.shape[-1]
    fits = dtype == jnp.bfloat16 and width % 8 == 0 and width <= _WIDEST_FUSED_HEAD
    if target.is_recent_cuda and target.cudnn and fits and bias is None:
        return _fused(query, key, value)
    if target.is_gpu and not target.is_recent_cuda:
        # JAX would ask for a bfloat16 algorithm, which XLA refuses to compile for these cards.
        query, key, value = (part.astype(jnp.float32) for part in (query, key, value))
    mixed = jax.nn.dot_product_attention(query, key, value, bias, implementation="xla")
    return mixed.astype(dtype)


def _fused(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """cuDNN's attention. JAX refuses it odd lengths in a gradient, so those get a masked token."""
    count, queries, keys = len(query), query.shape[1], key.shape[1]
    if queries % 2 == keys % 2 == 0:
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
    mixed = jax.nn.dot_product_attention(
        *map(_to_even_length, (query, key, value)),
        query_seq_lengths=jnp.full(count, queries, jnp.int32),
        key_value_seq_lengths=jnp.full(count, keys, jnp.int32),
        implementation="cudnn",
    )
    return mixed[:, :queries]


def _to_even_length(tokens: jax.Array) -> jax.Array:
    return jnp.pad(tokens, ((0, 0), (0, tokens.shape[1] % 2), (0, 0), (0, 0)))
