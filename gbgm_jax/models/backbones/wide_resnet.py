"""Wide ResNets for 32 px images (Zagoruyko and Komodakis, arXiv 1605.07146)."""

import flax.linen as nn
import jax

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.basic import batch_norm, conv, drop_branch


class WideResNet(Backbone):
    """A stem, and then three stages of blocks that activate before they convolve.

    Attributes:
        depth: The number of layers, which is `6 * n + 4` for `n` blocks in each stage.
        widening: A factor on the stages' 16, 32 and 64 channels.
        block_dropout: The rate of dropout between a block's two convolutions.
    """

    depth: int = 28
    widening: int = 10
    block_dropout: float = 0.0

    @nn.nowrap
    def stages(self) -> list[Stage]:
        count = (self.depth - 4) // 6
        stages, rates = [Stage(16, 1, {"stem": on_grid(_stem)})], self.drop_rates(3 * count)
        for index in range(3):
            width, blocks = 16 * self.widening * 2**index, {}
            for i in range(count):
                blocks[f"layer{index + 1}.{i}"] = on_grid(
                    _block,
                    width=width,
                    stride=2 if index and not i else 1,
                    dropout=self.block_dropout,
                    drop_rate=next(rates),
                )
            if index == 2:
                blocks["top"] = on_grid(_activated, name="bn")
            stages.append(Stage(width, 2**index, blocks))
        return stages


def _stem(x: jax.Array, train: bool) -> jax.Array:
    return conv(x, 16, 3, name="conv1")


def _activated(x: jax.Array, train: bool, name: str) -> jax.Array:
    return nn.relu(batch_norm(x, train, name=name))


def _block(
    x: jax.Array, train: bool, width: int, stride: int, dropout: float, drop_rate: float
) -> jax.Array:
    active = _activated(x, train, "bn1")
    y = _activated(conv(active, width, 3, stride, name="conv1"), train, "bn2")
    y = conv(nn.Dropout(dropout)(y, deterministic=not train), width, 3, name="conv2")
    if stride > 1 or x.shape[-1] != width:
        x = conv(active, width, 1, stride, name="shortcut")
    return x + drop_branch(y, train, drop_rate)
