"""The 6n + 2 layer ResNets for 32 px images (He et al., arXiv 1512.03385, section 4.2)."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.basic import batch_norm, conv, drop_branch

# Longer stages are scanned, so that their block compiles once. Shorter ones run faster unrolled.
_MOST_UNROLLED = 18


class CifarResNet(Backbone):
    """A stem, and then three stages of 16, 32 and 64 channels.

    Attributes:
        depth: The number of layers, which is `6 * n + 2` for `n` blocks in each stage.
    """

    depth: int

    @nn.nowrap
    def stages(self) -> list[Stage]:
        count = (self.depth - 2) // 6
        stages = [Stage(16, 1, {"stem": on_grid(_stem)})]
        rates = self.drop_rates(3 * count)
        for index, width in enumerate((16, 32, 64)):
            name, stride = f"layer{index + 1}", 2 if index else 1
            first, *rest = itertools.islice(rates, count)
            blocks = {f"{name}.0": on_grid(_block, drop_rate=first, stride=stride)}
            if count > _MOST_UNROLLED:
                shared = sum(rest) / len(rest)
                blocks[f"{name}.rest"] = on_grid(_scanned_blocks, count=count - 1, drop_rate=shared)
            else:
                for i, rate in enumerate(rest, start=1):
                    blocks[f"{name}.{i}"] = on_grid(_block, drop_rate=rate)
            stages.append(Stage(width, 2**index, blocks))
        return stages


def _stem(x: jax.Array, train: bool) -> jax.Array:
    return nn.relu(batch_norm(conv(x, 16, 3, name="conv1"), train, name="bn1"))


def _block(
    x: jax.Array, train: bool, drop_rate: float, stride: int = 1, zero_init: bool = False
) -> jax.Array:
    width = x.shape[-1] * stride  # Halving the grid doubles the channels.
    y = nn.relu(batch_norm(conv(x, width, 3, stride, name="conv1"), train, name="bn1"))
    y = batch_norm(conv(y, width, 3, name="conv2"), train, name="bn2", zero_init=zero_init)
    extra = (width - x.shape[-1]) // 2
    shortcut = jnp.pad(x[:, ::stride, ::stride], ((0, 0), (0, 0), (0, 0), (extra, extra)))
    return nn.relu(shortcut + drop_branch(y, train, drop_rate))


class _Repeated(nn.Module):
    train: bool
    drop_rate: float

    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        # Hundreds of random branches would overflow before BatchNorm has any statistics.
        return _block(x, self.train, self.drop_rate, zero_init=True), None


def _scanned_blocks(x: jax.Array, train: bool, count: int, drop_rate: float) -> jax.Array:
    scan = nn.scan(
        nn.remat(_Repeated, prevent_cse=False),
        variable_axes={"params": 0, "batch_stats": 0},
        split_rngs={"params": True, "dropout": True},
        length=count,
    )
    return scan(train, drop_rate, name="stack")(x, None)[0]
