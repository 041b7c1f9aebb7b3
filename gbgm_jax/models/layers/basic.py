"""Layers that the families share, with PyTorch's conventions so that timm's weights carry over.

These are functions, to be called inside a block. Each computes in the dtype of its input.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.nn.initializers import Initializer
from jax.typing import ArrayLike

from gbgm_jax.models.layers.cpu_forms.convolution import convolve
from gbgm_jax.models.layers.cpu_forms.products import bfloat16_product, flat_product
from gbgm_jax.target import current_target

DEVICE_AXIS = "devices"  # BatchNorm shares its statistics over a mapped axis of this name.
sharing_statistics = jax.make_user_context(True)  # Under `sharing_statistics(False)` it does not.

CONV_INIT = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
FAN_IN_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's own.
DENSE_INIT = nn.initializers.normal(0.02)


def conv(
    x: jax.Array,
    width: int,
    size: int,
    stride: int = 1,
    *,
    name: str,
    dilation: int = 1,
    same: bool = False,
    groups: int = 1,
    bias: bool = False,
    init: Initializer = CONV_INIT,
    start: ArrayLike = 0.0,
) -> jax.Array:
    """Pads both sides equally, unless `same` asks for TensorFlow's rule. `start` is the bias's."""
    return nn.Conv(
        width,
        (size, size),
        stride,
        padding="SAME" if same else dilation * (size // 2),
        kernel_dilation=dilation,
        feature_group_count=groups,
        use_bias=bias,
        kernel_init=init,
        bias_init=nn.initializers.constant(start),
        conv_general_dilated=convolve,
        dtype=x.dtype,
        name=name,
    )(x)


def tile_conv(x: jax.Array, width: int, size: int, *, name: str, bias: bool = True) -> jax.Array:
    """Projects each whole `size` x `size` tile."""
    layer = partial(nn.Conv, use_bias=bias, conv_general_dilated=convolve, dtype=x.dtype, name=name)
    return layer(width, (size, size), size, "VALID")(x)


def depthwise_conv(x: jax.Array, size: int, stride: int, **options: Any) -> jax.Array:
    channels, init = x.shape[-1], nn.initializers.variance_scaling(2.0, "fan_in", "normal")
    return conv(x, channels, size, stride, groups=channels, init=init, **options)


def stride_or_dilate(stride: int, total: int, dilation: int, most: int) -> tuple[int, int, int]:
    """A block's stride, and the total stride and dilation after it, with at most `most` in all."""
    if total * stride > most:
        return 1, total, dilation * stride
    return stride, total * stride, dilation


def dense(
    x: jax.Array,
    width: int,
    *,
    name: str,
    bias: bool = True,
    init: Initializer = DENSE_INIT,
    start: ArrayLike = 0.0,
) -> jax.Array:
    constant = nn.initializers.constant(start)
    layer = partial(nn.Dense, width, use_bias=bias, kernel_init=init, bias_init=constant, name=name)
    if x.dtype == jnp.bfloat16 and current_target().is_cpu:
        return layer(dot_general=bfloat16_product)(x).astype(x.dtype)
    return layer(dtype=x.dtype, dot_general=flat_product)(x)


def gelu(x: jax.Array) -> jax.Array:
    """The exact form. In float32, since a CPU would round each of its terms to bfloat16."""
    return nn.gelu(x.astype(jnp.float32), approximate=False).astype(x.dtype)


def batch_norm(
    x: jax.Array,
    train: bool,
    *,
    name: str,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    scale: bool = True,
    zero_init: bool = False,
) -> jax.Array:
    """`momentum` is the share of the running statistics that a step keeps: 1 less PyTorch's."""
    return nn.BatchNorm(
        use_running_average=not train,
        momentum=momentum,
        epsilon=epsilon,
        use_scale=scale,
        scale_init=nn.initializers.zeros if zero_init else nn.initializers.ones,
        axis_name=_device_axis() if sharing_statistics.value else None,
        dtype=x.dtype,
        name=name,
    )(x)


def most_over_devices(value: jax.Array) -> jax.Array:
    return jax.lax.pmax(value, DEVICE_AXIS) if _device_axis() else value


def _device_axis() -> str | None:
    try:
        return DEVICE_AXIS if jax.lax.axis_size(DEVICE_AXIS) > 1 else None
    except NameError:  # Not under pmap.
        return None


def layer_norm(x: jax.Array, *, name: str, epsilon: float) -> jax.Array:
    return nn.LayerNorm(epsilon, dtype=x.dtype, use_fast_variance=False, name=name)(x)


def drop_branch(x: jax.Array, train: bool, rate: float) -> jax.Array:
    """Stochastic depth: drops a residual branch for whole examples."""
    return nn.Dropout(rate, broadcast_dims=range(1, x.ndim))(x, deterministic=not train)


def pad_to_multiple(x: jax.Array, rows: int, cols: int) -> jax.Array:
    """Adds zeros below and to the right of an NHWC grid."""
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % rows), (0, -x.shape[2] % cols), (0, 0)))
