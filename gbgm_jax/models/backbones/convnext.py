"""ConvNeXt (Liu et al., arXiv 2201.03545)."""

from functools import partial

import flax.linen as nn
import jax

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers import basic
from gbgm_jax.models.layers.initialisers import DENSE_INIT
from gbgm_jax.models.layers.transformer import embed_patches, scaled_by_channel

_EPSILON = 1e-6
_FIRST_SCALE = 1e-6


class ConvNeXt(Backbone):
    """A stem of 4 px patches, and then stages of blocks. Later stages halve the grid.

    Attributes:
        counts: The number of blocks in each stage.
        widths: The channels of each stage.
        conv_mlp: Store each block's MLP as 1x1 convolutions, as timm's smallest sizes do.
        head_epsilon: That of the LayerNorm between the pooling and a classifier's head.
    """

    counts: tuple[int, ...] = (3, 3, 9, 3)
    widths: tuple[int, ...] = (96, 192, 384, 768)
    conv_mlp: bool = False
    head_epsilon: float = _EPSILON

    head_name = "head.fc"

    @nn.nowrap
    def stages(self) -> list[Stage]:
        stages = [Stage(self.widths[0], 4, {"stem": on_grid(_stem, width=self.widths[0])})]
        rates = self.drop_rates(sum(self.counts))
        for index, (count, width) in enumerate(zip(self.counts, self.widths, strict=True)):
            blocks = {f"stages.{index}.downsample": on_grid(_halve, width=width)} if index else {}
            for i in range(count):
                block = on_grid(_block, drop_rate=next(rates), conv_mlp=self.conv_mlp)
                blocks[f"stages.{index}.blocks.{i}"] = block
            stages.append(Stage(width, 4 * 2**index, blocks))
        return stages

    @nn.nowrap
    def before_head(self, pooled: jax.Array) -> jax.Array:
        return basic.layer_norm(pooled, name="head.norm", epsilon=self.head_epsilon)


def _stem(x: jax.Array, train: bool, width: int) -> jax.Array:
    return basic.layer_norm(embed_patches(x, width, 4, "stem.0"), name="stem.1", epsilon=_EPSILON)


def _halve(x: jax.Array, train: bool, width: int) -> jax.Array:
    return embed_patches(basic.layer_norm(x, name="0", epsilon=_EPSILON), width, 2, "1")


def _block(x: jax.Array, train: bool, drop_rate: float, conv_mlp: bool) -> jax.Array:
    width = x.shape[-1]
    linear = partial(basic.conv, size=1, bias=True, init=DENSE_INIT) if conv_mlp else basic.dense
    y = basic.depthwise_conv(x, 7, 1, bias=True, name="conv_dw")
    y = linear(basic.layer_norm(y, name="norm", epsilon=_EPSILON), 4 * width, name="mlp.fc1")
    y = scaled_by_channel(linear(basic.gelu(y), width, name="mlp.fc2"), "gamma", _FIRST_SCALE)
    return x + basic.drop_branch(y, train, drop_rate)
