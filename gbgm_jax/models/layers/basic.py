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
from gbgm_jax.models.layers.cpu_forms.pooling import halving_max, pads_for_halving
from gbgm_jax.models.layers.cpu_forms.products import bfloat16_product, flat_product
from gbgm_jax.models.layers.device_axis import shared_axis
from gbgm_jax.models.layers.initialisers import CONV_INIT, DENSE_INIT, DEPTHWISE_INIT, LECUN_INIT
from gbgm_jax.target import current_target

statistics_moving_by = jax.make_user_context(0.0)  # If not 0, it is each BatchNorm's 1 - momentum.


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
    """A square convolution, which makes its variables in the block that calls it.

    Args:
        x: `[N, H, W, C]`.
        width: The number of output channels.
        size: The kernel's side. Each edge is padded with `dilation * (size // 2)` zeros.
        stride: The step between outputs, along both axes.
        name: The name of the layer's variables, which is unique in its block.
        dilation: The step between the kernel's taps.
        same: Pad by TensorFlow's rule instead, which puts any odd pixel below and to the right.
        groups: How many groups of channels are convolved apart. It divides `C` and `width`.
        bias: Whether to add a learned bias.
        init: The kernel's initialiser. Default: He's normal one, by fan-out.
        start: The bias's first value: one number, or one for each output channel.

    Returns:
        For an odd `size`, `[N, ceil(H / stride), ceil(W / stride), width]`, in the dtype of `x`.
    """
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


def tile_conv(
    x: jax.Array,
    width: int,
    size: int,
    *,
    name: str,
    bias: bool = True,
    init: Initializer = LECUN_INIT,
) -> jax.Array:
    """Projects each whole `size` x `size` tile of an NHWC grid to `width` channels."""
    layer = partial(nn.Conv, use_bias=bias, conv_general_dilated=convolve, dtype=x.dtype, name=name)
    return layer(width, (size, size), size, "VALID", kernel_init=init)(x)


def depthwise_conv(x: jax.Array, size: int, stride: int, **options: Any) -> jax.Array:
    """Convolves each channel of an NHWC grid by itself. The arguments are those of `conv`."""
    channels = x.shape[-1]
    return conv(x, channels, size, stride, groups=channels, init=DEPTHWISE_INIT, **options)


def max_pool(x: jax.Array, size: int) -> jax.Array:
    """Halves an NHWC grid's sides, rounding up, with windows whose `size` is 2 or 3."""
    if current_target().is_cpu:
        return halving_max(x, size)
    return nn.max_pool(x, (size, size), (2, 2), pads_for_halving(x, size))


def stride_or_dilate(stride: int, total: int, dilation: int, most: int) -> tuple[int, int, int]:
    """Turns a block's `stride` into dilation, if it would take the `total` stride past `most`.

    Returns the stride that the block gets, and the total stride and the dilation after it.
    """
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
    """A linear layer on the last axis, which makes its variables in the block that calls it.

    Args:
        x: `[..., C]`.
        width: The number of outputs.
        name: The name of the layer's variables, which is unique in its block.
        bias: Whether to add a learned bias.
        init: The kernel's initialiser. Default: normal, with a deviation of 0.02.
        start: The bias's first value: one number, or one for each output.

    Returns:
        `[..., width]`, in the dtype of `x`.
    """
    constant = nn.initializers.constant(start)
    layer = partial(nn.Dense, width, use_bias=bias, kernel_init=init, bias_init=constant, name=name)
    if x.dtype == jnp.bfloat16 and current_target().is_cpu:
        return layer(dot_general=bfloat16_product)(x).astype(x.dtype)
    return layer(dtype=x.dtype, dot_general=flat_product)(x)


def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU. It computes in float32, since a CPU would round each term to bfloat16."""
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
    """BatchNorm over all axes but the last. In the trainer, the devices share their statistics.

    Args:
        x: `[N, ..., C]`.
        train: Use the batch's statistics, and update the running ones in `batch_stats`. Otherwise
            the running ones are used.
        name: The name of the layer's variables, which is unique in its block.
        epsilon: Added to the variance; above 0.
        momentum: The share of the running statistics that a step keeps, from 0 to 1. PyTorch's
            momentum is 1 minus this.
        scale: Whether to learn a scale for each channel. A bias is always learned.
        zero_init: Start that scale at 0 instead of 1, which switches a residual branch off.

    Returns:
        An array with the shape and dtype of `x`.
    """
    return nn.BatchNorm(
        use_running_average=not train,
        momentum=1 - statistics_moving_by.value if statistics_moving_by.value else momentum,
        epsilon=epsilon,
        use_scale=scale,
        scale_init=nn.initializers.zeros if zero_init else nn.initializers.ones,
        axis_name=shared_axis(),
        dtype=x.dtype,
        name=name,
    )(x)


def layer_norm(x: jax.Array, *, name: str, epsilon: float) -> jax.Array:
    """LayerNorm over the last axis, with a learned scale and bias.

    Args:
        x: `[..., C]`.
        name: The name of the layer's variables, which is unique in its block.
        epsilon: Added to the variance; above 0.

    Returns:
        An array with the shape and dtype of `x`.
    """
    return nn.LayerNorm(epsilon, dtype=x.dtype, use_fast_variance=False, name=name)(x)


def drop_branch(x: jax.Array, train: bool, rate: float) -> jax.Array:
    """Stochastic depth: drops a residual branch for whole examples.

    Args:
        x: The branch's output, as `[N, ...]`.
        train: Outside training, nothing is dropped. In training it draws from the `dropout` key.
        rate: The chance that an example's branch is dropped, from 0 to 1.

    Returns:
        `x` with the dropped examples at zero, and the others divided by `1 - rate`.
    """
    return nn.Dropout(rate, broadcast_dims=range(1, x.ndim))(x, deterministic=not train)


def pad_to_multiple(x: jax.Array, rows: int, cols: int) -> jax.Array:
    """Adds zeros below and to the right of an NHWC grid, up to multiples of `rows` and `cols`."""
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % rows), (0, -x.shape[2] % cols), (0, 0)))
