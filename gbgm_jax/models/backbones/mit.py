"""The Mix Transformer, SegFormer's encoder (Xie et al., arXiv 2105.15203)."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.models.layers.basic import conv, dense, depthwise_conv, layer_norm, tile_conv
from gbgm_jax.models.layers.transformer import final_norm, transformer_block

_EPSILON = 1e-5
HEADS, REDUCTIONS = (1, 2, 5, 8), (8, 4, 2, 1)


class MixTransformer(Backbone):
    """Transformer blocks at strides 4, 8, 16 and 32.

    Attributes:
        widths: The channels at each stride, which its 1, 2, 5 or 8 heads must divide.
        counts: The number of blocks at each stride.
    """

    widths: tuple[int, ...]
    counts: tuple[int, ...]

    head_name = "head"

    @nn.nowrap
    def stages(self) -> list[Stage]:
        first = on_grid(_embed, width=self.widths[0], size=7, stride=4)
        stages = [Stage(self.widths[0], 4, {"embed.0": first})]
        rates = self.drop_rates(sum(self.counts))
        for index, (width, count) in enumerate(zip(self.widths, self.counts, strict=True)):
            halve = on_grid(_embed, width=width, size=3, stride=2)
            blocks = {f"embed.{index}": halve} if index else {}
            attention = partial(_attention, heads=HEADS[index], reduction=REDUCTIONS[index])
            for i in range(count):
                blocks[f"blocks.{index}.{i}"] = on_grid(
                    transformer_block,
                    attend=attention,
                    drop_rate=next(rates),
                    epsilon=_EPSILON,
                    mix=partial(depthwise_conv, size=3, stride=1, bias=True, name="mlp.dwconv"),
                )
            blocks[f"end.{index}"] = on_grid(final_norm, epsilon=_EPSILON)
            stages.append(Stage(width, 4 * 2**index, blocks))
        return stages


def _norm(x: jax.Array, name: str) -> jax.Array:
    return layer_norm(x, name=name, epsilon=_EPSILON)


def _embed(x: jax.Array, train: bool, width: int, size: int, stride: int) -> jax.Array:
    return _norm(conv(x, width, size, stride, bias=True, name="proj"), "norm")


def _attention(x: jax.Array, heads: int, reduction: int) -> jax.Array:
    """Every position attends to a grid that is `reduction` times coarser.

    As in the published weights, a remainder at the border gives queries, but no keys or values.
    """
    count, height, width, channels = x.shape
    context = x
    if reduction > 1:
        short = [(0, max(0, reduction - side)) for side in (height, width)]
        context = jnp.pad(x, ((0, 0), *short, (0, 0)))
        context = _norm(tile_conv(context, channels, reduction, name="attn.sr"), "attn.norm")
    query, key, value = (
        dense(grid, channels, name=f"attn.{name}").reshape(count, -1, heads, channels // heads)
        for name, grid in (("q", x), ("k", context), ("v", context))
    )
    return dense(attend(query, key, value).reshape(x.shape), channels, name="attn.proj")
