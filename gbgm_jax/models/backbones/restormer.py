"""Restormer's blocks and encoder (Zamir et al., arXiv 2111.09881)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers import conv, drop_branch, layer_norm
from gbgm_jax.models.layers.basic import gelu, pad_to_multiple
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT
from gbgm_jax.models.layers.transformer import table
from gbgm_jax.target import current_target


class Restormer(Backbone):
    """Levels at strides 1, 2, 4 and 8. Each is two stages: a convolution, and then its blocks.

    Attributes:
        width: The first level's channels. They double at each level.
        counts: The number of blocks in each level.
    """

    width: int = 48
    counts: tuple[int, ...] = (2, 3, 3, 4)

    @nn.nowrap
    def stages(self) -> list[Stage]:
        stages, rates = [], self.drop_rates(sum(self.counts))
        for level, count in enumerate(self.counts):
            width, stride = self.width * 2**level, 2**level
            enter = on_grid(_enter, width=width, halve=level > 0)
            blocks = {
                f"level{level}.{i}": on_grid(restormer_block, heads=stride, drop_rate=next(rates))
                for i in range(count)
            }
            stages += [Stage(width, stride, {f"enter{level}": enter}), Stage(width, stride, blocks)]
        return stages


def linear_conv(x: jax.Array, width: int, size: int, name: str, groups: int = 1) -> jax.Array:
    """`conv` at stride 1, with PyTorch's default initialiser."""
    return conv(x, width, size, groups=groups, init=FAN_IN_INIT, name=name)


def _enter(x: jax.Array, train: bool, width: int, halve: bool) -> jax.Array:
    if not halve:
        return linear_conv(x, width, 3, "conv")
    x = pad_to_multiple(linear_conv(x, width // 4, 3, "conv"), 2, 2)
    return rearrange(x, "n (h y) (w x) c -> n h w (c y x)", y=2, x=2)


def doubled(x: jax.Array, name: str) -> jax.Array:
    """A learned upsampling of an NHWC grid to twice the height and width, and half the channels."""
    x = linear_conv(x, 2 * x.shape[3], 3, name)
    return rearrange(x, "n h w (c y x) -> n (h y) (w x) c", y=2, x=2)


def restormer_block(
    x: jax.Array, train: bool, heads: int, expansion: float = 2.66, drop_rate: float = 0.0
) -> jax.Array:
    """Attention between channels and then a gated MLP, each with a residual. It keeps the shape.

    `heads` must divide the channels of the NHWC grid `x`. The MLP is `expansion` times as wide as
    that, and `drop_rate` is the rate of stochastic depth.
    """

    def parts(x: jax.Array, width: int, names: str, layer: str) -> list[jax.Array]:
        # One layer for each part, because splitting a joint one's channels is slow on a CPU.
        x = layer_norm(x, name=f"{layer}.norm", epsilon=1e-5)
        outputs = []
        for name in names:
            y = linear_conv(x, width, 1, f"{layer}.{name}")
            outputs.append(linear_conv(y, width, 3, f"{layer}.{name}_spatial", groups=width))
        return outputs

    width = x.shape[3]
    attended = _channel_attention(*parts(x, width, "qkv", "attn"), heads=heads)
    x += drop_branch(linear_conv(attended, width, 1, "attn.out"), train, drop_rate)
    gate, value = parts(x, max(int(width * expansion), 2), "gv", "ffn")
    return x + drop_branch(linear_conv(gelu(gate) * value, width, 1, "ffn.out"), train, drop_rate)


def _channel_attention(*query_key_value: jax.Array, heads: int) -> jax.Array:
    """Channels attend to channels, by their cosine over all pixels."""
    shape = query_key_value[0].shape
    query, key, value = (x.reshape(len(x), -1, shape[3]) for x in query_key_value)
    lengths = [jnp.sqrt(jnp.square(x.astype(jnp.float32)).sum(1) + 1e-12) for x in (query, key)]
    # All pairs of channels, with those of different heads left out: splitting the heads would
    # transpose whole grids.
    head = np.arange(shape[3]) // (shape[3] // heads)
    products = jnp.einsum("npi,npj->nij", query, key, preferred_element_type=jnp.float32)
    cosines = products / (lengths[0][:, :, None] * lengths[1][:, None])
    sharpness = table("attn.temperature", (heads, 1, 1), init=nn.initializers.ones)[head, 0]
    if current_target().is_gpu:
        # XLA would sum its gradient over two axes in one Triton kernel, which fails to compile in
        # jax 0.12.2 unless one of their lengths is a power of two.
        sharpness = jax.lax.optimization_barrier(jnp.tile(sharpness, (len(cosines), 1, 1)))
    weights = nn.softmax(cosines * sharpness, where=head[:, None] == head).astype(value.dtype)
    return (value @ weights.mT).reshape(shape)
