"""YOLO12's backbone and its blocks (Tian et al., arXiv 2502.12524), at the nano size."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.backbone import Backbone, Block, Stage, on_grid
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.models.layers.basic import batch_norm, conv
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT

_HEAD_WIDTH = 32


class Yolo12Backbone(Backbone):
    """Convolutional stages down to stride 8, and stages with attention at strides 16 and 32."""

    has_stochastic_depth = False

    @nn.nowrap
    def stages(self) -> list[Stage]:
        def halve(width: int) -> Block:
            return on_grid(unit, width=width, size=3, stride=2, name="unit")

        def fine(width: int) -> Block:
            return on_grid(split_stage, width=width, inner=width // 4, mix=_bottleneck, name="c3k2")

        def attentive(width: int, areas: int) -> Block:
            def mix(x: jax.Array, train: bool, name: str) -> jax.Array:
                for index in range(2):
                    x = _area_attention(x, train, areas, f"{name}.{index}")
                return x

            return on_grid(chain_stage, width=width, mix=mix, depth=2, name="a2c2f")

        return [
            Stage(32, 4, {"down1": halve(16), "down2": halve(32)}),
            Stage(64, 4, {"stage2": fine(64)}),
            Stage(128, 8, {"down3": halve(64), "stage3": fine(128)}),
            Stage(128, 16, {"down4": halve(128), "stage4": attentive(128, areas=4)}),
            Stage(256, 32, {"down5": halve(256), "stage5": attentive(256, areas=1)}),
        ]


def unit(
    x: jax.Array,
    train: bool,
    width: int,
    size: int = 1,
    stride: int = 1,
    *,
    name: str,
    groups: int = 1,
    linear: bool = False,
) -> jax.Array:
    """`conv`, with these arguments, then BatchNorm, and then SiLU unless `linear` is set."""
    x = conv(x, width, size, stride, groups=groups, init=FAN_IN_INIT, name=f"{name}.conv")
    x = batch_norm(x, train, epsilon=1e-3, name=f"{name}.bn")
    return x if linear else nn.silu(x)


def _bottleneck(x: jax.Array, train: bool, name: str, narrowing: int = 2) -> jax.Array:
    y = unit(x, train, x.shape[3] // narrowing, 3, name=f"{name}.first")
    return x + unit(y, train, x.shape[3], 3, name=f"{name}.second")


def cross_stage(x: jax.Array, train: bool, name: str) -> jax.Array:
    """C3k: half of the channels pass two residual blocks, and half go round. It keeps the shape."""
    width = x.shape[3]
    deep, direct = jnp.split(unit(x, train, width, name=f"{name}.enter"), 2, -1)
    for index in range(2):
        deep = _bottleneck(deep, train, f"{name}.{index}", narrowing=1)
    return unit(jnp.concatenate([deep, direct], -1), train, width, name=f"{name}.leave")


def split_stage(
    x: jax.Array, train: bool, width: int, inner: int, mix: Callable[..., jax.Array], name: str
) -> jax.Array:
    """C3k2: joins two halves of `inner` channels with `mix(second_half, train, name)`.

    The result has `width` channels.
    """
    x = unit(x, train, 2 * inner, name=f"{name}.enter")
    mixed = mix(x[..., inner:], train, f"{name}.mix")
    return unit(jnp.concatenate([x, mixed], -1), train, width, name=f"{name}.leave")


def chain_stage(
    x: jax.Array, train: bool, width: int, mix: Callable[..., jax.Array], depth: int, name: str
) -> jax.Array:
    """R-ELAN: applies `mix(x, train, name)` `depth` times, and joins its input and every output.

    The chain has half of the `width` channels that the result has.
    """
    links = [unit(x, train, width // 2, name=f"{name}.enter")]
    for index in range(depth):
        links.append(mix(links[-1], train, f"{name}.mix.{index}"))
    return unit(jnp.concatenate(links, -1), train, width, name=f"{name}.leave")


def _area_attention(x: jax.Array, train: bool, areas: int, name: str) -> jax.Array:
    """Attention within horizontal strips. A 7x7 filter on the values stands in for positions."""
    count, rows, cols, width = x.shape
    parts = jnp.split(unit(x, train, 3 * width, linear=True, name=f"{name}.qkv"), 3, -1)
    strips = (count * math.gcd(areas, rows * cols), -1, width // _HEAD_WIDTH, _HEAD_WIDTH)
    y = attend(*(part.reshape(strips) for part in parts)).reshape(x.shape)
    y += unit(parts[2], train, width, 7, groups=width, linear=True, name=f"{name}.positions")
    x += unit(y, train, width, linear=True, name=f"{name}.proj")
    y = unit(x, train, 2 * width, name=f"{name}.fc1")
    return x + unit(y, train, width, linear=True, name=f"{name}.fc2")
