"""The 6n + 2 layer ResNets for 32 px images (He et al., arXiv 1512.03385, section 4.2)."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers import batch_norm, conv

# Longer stages are scanned, so that their block compiles once. Shorter ones run faster unrolled.
_MOST_UNROLLED = 18


class CifarResNet(Backbone):
    depth: int

    @nn.nowrap
    def stages(self) -> list[Stage]:
        count = (self.depth - 2) // 6
        stages = [Stage(16, 1, {"stem": on_grid(_stem)})]
        for index, width in enumerate((16, 32, 64)):
            name = f"layer{index + 1}"
            blocks = {f"{name}.0": on_grid(_block, width=width, stride=2 if index else 1)}
            if count > _MOST_UNROLLED:
                blocks[f"{name}.rest"] = on_grid(_scanned_blocks, count=count - 1)
            else:
                blocks |= {f"{name}.{i}": on_grid(_block, width=width) for i in range(1, count)}
            stages.append(Stage(width, 2**index, blocks))
        return stages


def _stem(x: jax.Array, train: bool) -> jax.Array:
    return nn.relu(batch_norm(conv(x, 16, 3, name="conv1"), train, name="bn1"))


def _block(
    x: jax.Array, train: bool, width: int, stride: int = 1, zero_init: bool = False
) -> jax.Array:
    y = nn.relu(batch_norm(conv(x, width, 3, stride, name="conv1"), train, name="bn1"))
    y = batch_norm(conv(y, width, 3, name="conv2"), train, name="bn2", zero_init=zero_init)
    extra = (width - x.shape[-1]) // 2
    shortcut = jnp.pad(x[:, ::stride, ::stride], ((0, 0), (0, 0), (0, 0), (extra, extra)))
    return nn.relu(y + shortcut)


class _Repeated(nn.Module):
    train: bool

    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        # Hundreds of random branches would overflow before BatchNorm has any statistics.
        return _block(x, self.train, x.shape[-1], zero_init=True), None


def _scanned_blocks(x: jax.Array, train: bool, count: int) -> jax.Array:
    scan = nn.scan(
        nn.remat(_Repeated, prevent_cse=False),
        variable_axes={"params": 0, "batch_stats": 0},
        split_rngs={"params": True},
        length=count,
    )
    return scan(train, name="stack")(x, None)[0]
