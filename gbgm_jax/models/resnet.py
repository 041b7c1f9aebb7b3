"""ResNets (He et al., arXiv 1512.03385), with the stride on a bottleneck's 3x3 convolution."""

import flax.linen as nn
import jax

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers import batch_norm, conv, drop_branch, stride_or_dilate


class ResNet(Backbone):
    """
    Attributes:
        low_resolution: A 3x3 stem with stride 1 and no pooling, for 32 and 64 px images.
        output_stride: Stages past this stride are dilated instead.
    """

    counts: tuple[int, ...]
    bottleneck: bool = False
    low_resolution: bool = False
    output_stride: int = 32

    @nn.nowrap
    def stages(self) -> list[Stage]:
        total, dilation = (1 if self.low_resolution else 4), 1
        stages = [Stage(64, total, {"stem": on_grid(_stem, low_resolution=self.low_resolution)})]
        rates = self.drop_rates(sum(self.counts))
        for index, count in enumerate(self.counts):
            channels = (256 if self.bottleneck else 64) << index
            blocks = {}
            for i in range(count):
                before = dilation
                wanted = 2 if index and not i else 1
                stride, total, dilation = stride_or_dilate(
                    wanted, total, dilation, self.output_stride
                )
                blocks[f"layer{index + 1}.{i}"] = on_grid(
                    _block,
                    channels=channels,
                    bottleneck=self.bottleneck,
                    stride=stride,
                    dilations=(before, dilation),
                    drop_rate=next(rates),
                )
            stages.append(Stage(channels, total, blocks))
        return stages


def _stem(x: jax.Array, train: bool, low_resolution: bool) -> jax.Array:
    size, stride = (3, 1) if low_resolution else (7, 2)
    x = nn.relu(batch_norm(conv(x, 64, size, stride, name="conv1"), train, name="bn1"))
    return x if low_resolution else nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def _block(
    x: jax.Array,
    train: bool,
    channels: int,
    bottleneck: bool,
    stride: int,
    dilations: tuple[int, int],
    drop_rate: float,
) -> jax.Array:
    # The width, kernel size, stride and dilation of each convolution.
    if bottleneck:
        inner = channels // 4
        plan = [(inner, 1, 1, 1), (inner, 3, stride, dilations[0]), (channels, 1, 1, 1)]
    else:
        plan = [(channels, 3, stride, dilations[0]), (channels, 3, 1, dilations[1])]
    y = x
    for number, (width, size, step, dilation) in enumerate(plan, start=1):
        last = number == len(plan)
        y = conv(y, width, size, step, dilation=dilation, name=f"conv{number}")
        y = batch_norm(y, train, name=f"bn{number}", zero_init=last)
        y = y if last else nn.relu(y)
    if stride > 1 or x.shape[-1] != channels:
        x = conv(x, channels, 1, stride, name="downsample.0")
        x = batch_norm(x, train, name="downsample.1")
    return nn.relu(x + drop_branch(y, train, drop_rate))
