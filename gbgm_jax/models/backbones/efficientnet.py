"""EfficientNet (Tan and Le, arXiv 1905.11946) and EfficientNetV2 (arXiv 2104.00298)."""

import dataclasses
import math
from typing import NamedTuple

import flax.linen as nn
import jax

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers import batch_norm, conv, drop_branch
from gbgm_jax.models.layers.basic import depthwise_conv, stride_or_dilate


class Group(NamedTuple):
    """A run of blocks of one shape.

    Attributes:
        repeats: The number of blocks.
        size: The side of their spatial kernel.
        stride: The first block's stride.
        expansion: A block's inner channels, as a multiple of its input's.
        channels: The number of output channels.
        fused: Use one full convolution, and no squeeze-and-excitation.
    """

    repeats: int
    size: int
    stride: int
    expansion: int
    channels: int
    fused: bool = False


B0 = (
    Group(1, 3, 1, 1, 16),
    Group(2, 3, 2, 6, 24),
    Group(2, 5, 2, 6, 40),
    Group(3, 3, 2, 6, 80),
    Group(3, 5, 1, 6, 112),
    Group(4, 5, 2, 6, 192),
    Group(1, 3, 1, 6, 320),
)
V2_S = (
    Group(2, 3, 1, 1, 24, fused=True),
    Group(4, 3, 2, 4, 48, fused=True),
    Group(4, 3, 2, 4, 64, fused=True),
    Group(6, 3, 2, 4, 128),
    Group(9, 3, 1, 6, 160),
    Group(15, 3, 2, 6, 256),
)


@dataclasses.dataclass(frozen=True)
class Style:
    """Weights trained in TensorFlow expect its padding and its BatchNorm epsilon."""

    tensorflow: bool

    def norm(self, x: jax.Array, train: bool, number: int) -> jax.Array:
        """The block's BatchNorm layer of this `number`, with the epsilon of this style."""
        return batch_norm(x, train, name=f"bn{number}", epsilon=1e-3 if self.tensorflow else 1e-5)


class EfficientNet(Backbone):
    """A stem, a stage for each group of inverted bottlenecks, and a wide 1x1 layer.

    Attributes:
        groups: The shapes of the blocks, before `width` and `depth` scale them.
        stem_channels: The stem's channels, before `width` scales them.
        width: A factor on all channels, which are then rounded to multiples of 8.
        depth: A factor on each group's repeats, which are then rounded up.
        tensorflow: Use the padding and the BatchNorm epsilon of weights trained in TensorFlow.
        low_resolution: Give the stem a stride of 1, for 32 and 64 px images.
        output_stride: Stages past this stride are dilated instead.
    """

    groups: tuple[Group, ...] = B0
    stem_channels: int = 32
    width: float = 1.0
    depth: float = 1.0
    tensorflow: bool = False
    low_resolution: bool = False
    output_stride: int = 32

    head_name = "classifier"

    @nn.nowrap
    def stages(self) -> list[Stage]:
        def widened(channels: int) -> int:
            rounded = 8 * int(channels * self.width / 8 + 0.5)
            return rounded + 8 * (rounded < 0.9 * channels * self.width)

        style = Style(self.tensorflow)
        total, dilation, most = (1 if self.low_resolution else 2), 1, self.output_stride
        channels = widened(self.stem_channels)
        stem = on_grid(_stem, style=style, channels=channels, stride=total)
        stages = [Stage(channels, total, {"stem": stem})]
        counts = [math.ceil(group.repeats * self.depth) for group in self.groups]
        rates = self.drop_rates(sum(counts))
        for index, (group, count) in enumerate(zip(self.groups, counts, strict=True)):
            channels, blocks = widened(group.channels), {}
            for i in range(count):
                before, wanted = dilation, 1 if i else group.stride
                stride, total, dilation = stride_or_dilate(wanted, total, dilation, most)
                shape = group._replace(channels=channels, stride=stride)
                blocks[f"blocks.{index}.{i}"] = on_grid(
                    _block, style=style, shape=shape, dilation=before, drop_rate=next(rates)
                )
            stages.append(Stage(channels, total, blocks))
        top = on_grid(_top, style=style, channels=widened(1280))
        return [*stages, Stage(widened(1280), total, {"top": top})]


def _stem(x: jax.Array, train: bool, style: Style, channels: int, stride: int) -> jax.Array:
    x = conv(x, channels, 3, stride, same=style.tensorflow, name="conv_stem")
    return nn.silu(style.norm(x, train, 1))


def _top(x: jax.Array, train: bool, style: Style, channels: int) -> jax.Array:
    return nn.silu(style.norm(conv(x, channels, 1, name="conv_head"), train, 2))


def _block(
    x: jax.Array, train: bool, style: Style, shape: Group, dilation: int, drop_rate: float
) -> jax.Array:
    y = inverted_bottleneck(x, train, style, shape, dilation)
    if shape.stride > 1 or x.shape[-1] != shape.channels:
        return y
    return x + drop_branch(y, train, drop_rate)


def inverted_bottleneck(
    x: jax.Array, train: bool, style: Style, shape: Group, dilation: int = 1
) -> jax.Array:
    """One block of this `shape` on an NHWC grid, without its residual."""
    expands, inner = shape.expansion > 1, x.shape[-1] * shape.expansion
    spatial: dict = {"dilation": dilation, "same": style.tensorflow}
    if shape.fused:
        width, name = (inner, "conv_exp") if expands else (shape.channels, "conv")
        y = conv(x, width, shape.size, shape.stride, name=name, **spatial)
        y = nn.silu(style.norm(y, train, 1))
        return style.norm(conv(y, shape.channels, 1, name="conv_pwl"), train, 2) if expands else y
    y = nn.silu(style.norm(conv(x, inner, 1, name="conv_pw"), train, 1)) if expands else x
    y = depthwise_conv(y, shape.size, shape.stride, name="conv_dw", **spatial)
    y = _squeeze_and_excite(nn.silu(style.norm(y, train, 1 + expands)), x.shape[-1] // 4)
    y = conv(y, shape.channels, 1, name="conv_pwl" if expands else "conv_pw")
    return style.norm(y, train, 2 + expands)


def _squeeze_and_excite(x: jax.Array, width: int) -> jax.Array:
    gate = nn.silu(conv(x.mean((1, 2), keepdims=True), width, 1, bias=True, name="se.conv_reduce"))
    return x * nn.sigmoid(conv(gate, x.shape[-1], 1, bias=True, name="se.conv_expand"))
