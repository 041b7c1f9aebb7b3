"""ResNets (He et al., arXiv 1512.03385), with the stride on a bottleneck's 3x3 convolution."""

import flax.linen as nn
import jax

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.basic import batch_norm, conv, drop_branch, max_pool, stride_or_dilate

_Plan = list[tuple[int, int, int, int]]  # Each convolution's width, size, stride and dilation.


class ResNet(Backbone):
    """A stem, and then stages of residual blocks. Each stage after the first halves the grid.

    Attributes:
        counts: The number of blocks in each stage.
        bottleneck: Use blocks of three layers, with four times the output channels.
        low_resolution: Use a 3x3 stem with stride 1 and no pooling, for 32 and 64 px images.
        deep: The "D" form (He et al., arXiv 1812.01187): three 3x3 layers in the stem, and
            shortcuts that average before they project.
        project_first: The first block's shortcut projects even at an equal width, as in RT-DETR.
        output_stride: Stages past this stride are dilated instead.
        width: The stem's channels, from which the stages' follow.
    """

    counts: tuple[int, ...]
    bottleneck: bool = False
    low_resolution: bool = False
    deep: bool = False
    project_first: bool = False
    output_stride: int = 32
    width: int = 64

    @nn.nowrap
    def stages(self) -> list[Stage]:
        total, dilation, most = (1 if self.low_resolution else 4), 1, self.output_stride
        stem = on_grid(_stem, width=self.width, low_resolution=self.low_resolution, deep=self.deep)
        stages = [Stage(self.width, total, {"stem": stem})]
        rates = self.drop_rates(sum(self.counts))
        for index, count in enumerate(self.counts):
            channels = self.width * (4 if self.bottleneck else 1) * 2**index
            blocks = {}
            for i in range(count):
                before, wanted = dilation, 2 if index and not i else 1
                stride, total, dilation = stride_or_dilate(wanted, total, dilation, most)
                plan = _plan(self.bottleneck, channels, stride, before, dilation)
                project = self.project_first and not i
                blocks[f"layer{index + 1}.{i}"] = on_grid(
                    _block, plan=plan, drop_rate=next(rates), deep=self.deep, project=project
                )
            stages.append(Stage(channels, total, blocks))
        return stages


def _stem(x: jax.Array, train: bool, width: int, low_resolution: bool, deep: bool) -> jax.Array:
    size, stride = (3, 1) if low_resolution else (7, 2)
    if deep:
        for place, step in ((0, stride), (3, 1)):
            x = conv(x, width // 2, 3, step, name=f"conv1.{place}")
            x = nn.relu(batch_norm(x, train, name=f"conv1.{place + 1}"))
    x = conv(x, width, 3, name="conv1.6") if deep else conv(x, width, size, stride, name="conv1")
    x = nn.relu(batch_norm(x, train, name="bn1"))
    return x if low_resolution else max_pool(x, 3)


def _plan(bottleneck: bool, channels: int, stride: int, before: int, after: int) -> _Plan:
    """A block's convolutions. `before` and `after` are the dilations around its stride."""
    if bottleneck:
        return [(channels // 4, 1, 1, 1), (channels // 4, 3, stride, before), (channels, 1, 1, 1)]
    return [(channels, 3, stride, before), (channels, 3, 1, after)]


def _block(
    x: jax.Array, train: bool, plan: _Plan, drop_rate: float, deep: bool, project: bool
) -> jax.Array:
    channels, stride = plan[-1][0], max(step for _, _, step, _ in plan)
    y = x
    for number, (width, size, step, dilation) in enumerate(plan, start=1):
        last = number == len(plan)
        y = conv(y, width, size, step, dilation=dilation, name=f"conv{number}")
        y = batch_norm(y, train, name=f"bn{number}", zero_init=last)
        y = y if last else nn.relu(y)
    if project or stride > 1 or x.shape[-1] != channels:
        if deep and stride > 1:
            x = nn.avg_pool(x, (2, 2), (2, 2), "SAME", count_include_pad=False).astype(x.dtype)
        place = 1 if deep else 0  # timm counts the pool as a layer.
        x = conv(x, channels, 1, 1 if deep else stride, name=f"downsample.{place}")
        x = batch_norm(x, train, name=f"downsample.{place + 1}")
    return nn.relu(x + drop_branch(y, train, drop_rate))
