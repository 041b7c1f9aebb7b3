"""The parts that the transformers share."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer

from gbgm_jax.models.backbone import CONSTANTS
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.models.layers.basic import (
    DENSE_INIT,
    dense,
    drop_branch,
    gelu,
    layer_norm,
    pad_to_multiple,
    tile_conv,
)

ATTENTION_NORM = "norm1"


def embed_patches(images: jax.Array, width: int, size: int) -> jax.Array:
    """Pads the images to whole patches, so that no border strip is dropped."""
    return tile_conv(pad_to_multiple(images, size, size), width, size, name="patch_embed.proj")


def self_attention(tokens: jax.Array, heads: int, bias: jax.Array | None = None) -> jax.Array:
    """Over `[N, T, C]`; `bias` is added to the `[N, heads, T, T]` logits."""
    count, length, width = tokens.shape
    qkv = dense(tokens, 3 * width, name="attn.qkv").reshape(count, length, 3, heads, -1)
    query, key, value = jnp.unstack(qkv, axis=2)
    mixed = attend(query, key, value, bias)
    return dense(mixed.reshape(tokens.shape), width, name="attn.proj")


def transformer_block(
    x: jax.Array,
    train: bool,
    attend: Callable[[jax.Array], jax.Array],
    drop_rate: float,
    epsilon: float,
    mix: Callable[[jax.Array], jax.Array] = lambda hidden: hidden,
) -> jax.Array:
    x += drop_branch(attend(layer_norm(x, name=ATTENTION_NORM, epsilon=epsilon)), train, drop_rate)
    y = dense(layer_norm(x, name="norm2", epsilon=epsilon), 4 * x.shape[-1], name="mlp.fc1")
    y = dense(gelu(mix(y)), x.shape[-1], name="mlp.fc2")
    return x + drop_branch(y, train, drop_rate)


def waves(rows: int, cols: int, width: int, rows_first: bool = False) -> np.ndarray:
    """Fixed `[rows * cols, width]` positions: sines and cosines of one axis, then of the other."""
    rates = 10000 ** -np.linspace(0, 1, width // 4, endpoint=False)
    angles = np.indices((rows, cols)).reshape(2, -1, 1)[:: 1 if rows_first else -1] * rates
    return np.hstack([wave(a) for a in angles for wave in (np.sin, np.cos)], dtype=np.float32)


def table(
    name: str,
    shape: tuple[int, ...],
    fixed: np.ndarray | None = None,
    init: Initializer = DENSE_INIT,
) -> jax.Array:
    """An array that belongs to the block itself. It is learned, unless its values are `fixed`."""
    return _Table(shape, init, name=name)(fixed)


class _Table(nn.Module):
    shape: tuple[int, ...]
    initializer: Initializer

    @nn.compact
    def __call__(self, fixed: np.ndarray | None) -> jax.Array:
        if fixed is not None:  # A variable all the same, so that it is loaded and exported.
            return self.variable(CONSTANTS, "table", jnp.asarray, fixed).value
        return self.param("table", self.initializer, self.shape)
