"""RT-DETR's encoder: attention at the coarsest stride, then convolutions across strides."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jax.typing import ArrayLike

from gbgm_jax.models.heads.detectors.detector import joined
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.models.layers.basic import batch_norm, conv, dense, gelu, layer_norm
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT, XAVIER_INIT
from gbgm_jax.models.layers.transformer import waves

WIDTH, HEADS = 256, 8
_HIDDEN = 1024


def linear(
    x: jax.Array, width: int, name: str, init: Initializer = XAVIER_INIT, start: ArrayLike = 0.0
) -> jax.Array:
    """`dense`, with RT-DETR's initialiser as the default."""
    return dense(x, width, name=name, init=init, start=start)


def norm(x: jax.Array, name: str) -> jax.Array:
    """`layer_norm`, with RT-DETR's epsilon."""
    return layer_norm(x, name=name, epsilon=1e-5)


def self_attention(
    x: jax.Array, positions: jax.Array, name: str, visible: jax.Array | None = None
) -> jax.Array:
    """Attention between `[N, T, WIDTH]` tokens, followed by its residual and norm.

    `positions` are added to the queries and keys, but not to the values. `visible` is `[T, T]`, and
    True where the row's token may attend to the column's.
    """
    sources = {"q": x + positions, "k": x + positions, "v": x}
    parts = [linear(y, WIDTH, f"{name}.self_attn.{part}_proj") for part, y in sources.items()]
    bias = None if visible is None else jnp.where(visible, 0, -1e4).astype(x.dtype)[None, None]
    query, key, value = (part.reshape(*x.shape[:2], HEADS, -1) for part in parts)
    mixed = attend(query, key, value, bias)
    y = linear(mixed.reshape(x.shape), WIDTH, f"{name}.self_attn.out_proj")
    return norm(x + y, f"{name}.self_attn_layer_norm")


def feed_forward(x: jax.Array, activation: Callable[..., jax.Array], name: str) -> jax.Array:
    """An MLP on `[N, T, WIDTH]` tokens, followed by its residual and norm."""
    y = linear(activation(linear(x, _HIDDEN, f"{name}.fc1")), WIDTH, f"{name}.fc2")
    return norm(x + y, f"{name}.final_layer_norm")


def conv_norm(
    x: jax.Array, train: bool, name: str, size: int = 1, stride: int = 1, width: int = WIDTH
) -> jax.Array:
    """`conv`, with these arguments, and then BatchNorm."""
    x = conv(x, width, size, stride, init=FAN_IN_INIT, name=f"{name}.conv")
    return batch_norm(x, train, name=f"{name}.norm")


def hybrid_encoder(pyramid: Sequence[jax.Array], train: bool, width: int) -> list[jax.Array]:
    """Mixes NHWC grids, given from fine to coarse, and returns each with `WIDTH` channels.

    `width` is the number of channels inside the fusion blocks.
    """
    *finer, top = (conv_norm(x, train, f"encoder_input_proj.{i}") for i, x in enumerate(pyramid))
    count, rows, cols, _ = top.shape
    positions = jnp.asarray(waves(rows, cols, WIDTH, rows_first=True), top.dtype)
    tokens = self_attention(top.reshape(count, -1, WIDTH), positions, "aifi")
    x = feed_forward(tokens, gelu, "aifi").reshape(top.shape)
    laterals = []
    for index, fine in enumerate(reversed(finer)):
        laterals.append(nn.silu(conv_norm(x, train, f"lateral_convs.{index}")))
        x = _fusion(joined(laterals[-1], fine), train, width, f"fpn_blocks.{index}")
    outputs = [x]
    for index, lateral in enumerate(reversed(laterals)):
        down = nn.silu(conv_norm(outputs[-1], train, f"downsample_convs.{index}", 3, 2))
        both = jnp.concatenate([down, lateral], -1)
        outputs.append(_fusion(both, train, width, f"pan_blocks.{index}"))
    return outputs


def _fusion(x: jax.Array, train: bool, width: int, name: str) -> jax.Array:
    """Three RepVGG blocks, with a path round them."""

    def layer(x: jax.Array, part: str, size: int = 1) -> jax.Array:
        return conv_norm(x, train, f"{name}.{part}", size, width=width)

    y = nn.silu(layer(x, "conv1"))
    for block in (f"bottlenecks.{index}" for index in range(3)):
        y = nn.silu(layer(y, f"{block}.conv1", 3) + layer(y, f"{block}.conv2"))
    y += nn.silu(layer(x, "conv2"))
    return y if width == WIDTH else nn.silu(conv_norm(y, train, f"{name}.conv3"))
