"""The parts that the transformers share."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer

from gbgm_jax.models.backbone import CONSTANTS
from gbgm_jax.models.layers import dense, drop_branch, layer_norm
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.models.layers.basic import gelu, pad_to_multiple, tile_conv
from gbgm_jax.models.layers.initialisers import DENSE_INIT, LECUN_INIT

ATTENTION_NORM = "norm1"


def embed_patches(
    images: jax.Array,
    width: int,
    size: int,
    name: str = "patch_embed.proj",
    init: Initializer = LECUN_INIT,
) -> jax.Array:
    """Projects patches of side `size` to `width` channels, with padding so that none is cut off."""
    return tile_conv(pad_to_multiple(images, size, size), width, size, name=name, init=init)


def self_attention(
    tokens: jax.Array, heads: int, bias: jax.Array | None = None, init: Initializer = DENSE_INIT
) -> jax.Array:
    """Attention of `[N, T, C]` tokens to each other. `bias` joins the `[N, heads, T, T]` logits."""
    count, length, width = tokens.shape
    qkv = dense(tokens, 3 * width, name="attn.qkv", init=init).reshape(count, length, 3, heads, -1)
    query, key, value = jnp.unstack(qkv, axis=2)
    mixed = attend(query, key, value, bias)
    return dense(mixed.reshape(tokens.shape), width, name="attn.proj", init=init)


def transformer_block(
    x: jax.Array,
    train: bool,
    attend: Callable[[jax.Array], jax.Array],
    drop_rate: float,
    epsilon: float,
    mix: Callable[[jax.Array], jax.Array] = lambda hidden: hidden,
    layer_scale: bool = False,
    init: Initializer = DENSE_INIT,
) -> jax.Array:
    """Attention and then an MLP, each with a LayerNorm before it and a residual around it.

    Args:
        x: Tokens or a grid, as `[N, ..., C]`.
        train: Whether to use stochastic depth.
        attend: The attention, which keeps the shape of `x`.
        drop_rate: The rate of stochastic depth, from 0 to 1.
        epsilon: That of the LayerNorms.
        mix: Applied to the MLP's hidden layer, before its activation.
        layer_scale: Whether each branch ends in a learned factor for each channel.
        init: The initialiser of the MLP's kernels.

    Returns:
        An array with the shape of `x`.
    """
    y = attend(layer_norm(x, name=ATTENTION_NORM, epsilon=epsilon))
    x += drop_branch(scaled_by_channel(y, "ls1.gamma") if layer_scale else y, train, drop_rate)
    y = dense(
        layer_norm(x, name="norm2", epsilon=epsilon), 4 * x.shape[-1], name="mlp.fc1", init=init
    )
    y = dense(gelu(mix(y)), x.shape[-1], name="mlp.fc2", init=init)
    y = scaled_by_channel(y, "ls2.gamma") if layer_scale else y
    return x + drop_branch(y, train, drop_rate)


def scaled_by_channel(x: jax.Array, name: str, start: float = 1e-5) -> jax.Array:
    """`x` times a learned factor for each channel, which has this `name` and `start`."""
    return x * table(name, x.shape[-1:], init=nn.initializers.constant(start)).astype(x.dtype)


def final_norm(x: jax.Array, train: bool, epsilon: float) -> jax.Array:
    """The LayerNorm that ends a run of blocks, in the form of a block. It ignores `train`."""
    return layer_norm(x, name="norm", epsilon=epsilon)


def waves(rows: int, cols: int, width: int, rows_first: bool = False) -> np.ndarray:
    """Fixed positions for a grid, as `[rows * cols, width]`, where `width` is a multiple of 4.

    Each is the sines and cosines of its column and then of its row, unless `rows_first` swaps them.
    """
    rates = 10000 ** -np.linspace(0, 1, width // 4, endpoint=False)
    down, across = np.indices((rows, cols)).reshape(2, -1, 1) * rates
    first, last = (down, across) if rows_first else (across, down)
    return np.hstack([np.sin(first), np.cos(first), np.sin(last), np.cos(last)], dtype=np.float32)


def table(
    name: str,
    shape: tuple[int, ...],
    fixed: np.ndarray | None = None,
    init: Initializer = DENSE_INIT,
) -> jax.Array:
    """An array of `shape` that belongs to the calling block, under `name`.

    It starts from `init` and is learned. If `fixed` gives its values, it is a constant instead.
    """
    return _Table(shape, init, name=name)(fixed)


class _Table(nn.Module):
    shape: tuple[int, ...]
    initializer: Initializer

    @nn.compact
    def __call__(self, fixed: np.ndarray | None) -> jax.Array:
        if fixed is not None:  # A variable all the same, so that it is loaded and exported.
            return self.variable(CONSTANTS, "table", jnp.asarray, fixed).value
        return self.param("table", self.initializer, self.shape)
