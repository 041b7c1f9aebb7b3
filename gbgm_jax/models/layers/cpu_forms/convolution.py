"""NHWC convolutions, in other forms where XLA's own are slow on a CPU."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gbgm_jax.models.layers.cpu_forms.products import flat_product
from gbgm_jax.models.layers.cpu_forms.winograd import suits_winograd, winograd
from gbgm_jax.target import current_target

Pads = tuple[tuple[int, int], ...]  # Before and after, for the rows and then the columns.
Pair = tuple[jax.Array, jax.Array]

_NHWC = jax.lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2))


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    **options: Any,
) -> jax.Array:
    """Stands in for `jax.lax.conv_general_dilated`, whose arguments and result it has.

    On a CPU it takes a faster form, if one computes exactly the convolution that was asked for.
    """
    xla = functools.partial(jax.lax.conv_general_dilated, x, kernel, strides, padding, **options)
    if not (current_target().is_cpu and _is_ordinary(x, kernel, strides, **options)):
        return xla()
    size, stride, dilation = len(kernel), strides[0], (options.get("rhs_dilation") or [1])[0]
    reach = dilation * (size - 1)
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:3], (reach + 1,) * 2, strides, padding)
    pads = tuple((before, after) for before, after in padding)
    has_output = min(x.shape[1:3] + np.sum(pads, axis=1)) > reach
    if not has_output or np.min(pads) < 0 or np.max(pads) > reach:
        return xla()

    if options.get("feature_group_count", 1) > 1:
        return _depthwise(x, kernel, stride, dilation, pads)
    if size == stride == reach + 1 and not np.any(pads):
        return _product_of_tiles(x, kernel)
    # XLA takes a path 100 times slower when the grid, or its gradient, is smaller than the kernel.
    small = math.ceil(min(x.shape[1:3]) / stride) < size
    # With a stride, its gradients transpose the input and multiply by zeros.
    if small or (stride > 1 and size <= 3):
        return _product_of_patches(x, kernel, stride, dilation, pads)
    if stride > 1:
        return _large_strided(x, kernel, stride, dilation, pads)
    if size != 3 or pads != ((dilation, dilation),) * 2:
        return xla()
    return _padded_three_by_three(x, kernel, dilation)


def _padded_three_by_three(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    if dilation >= max(x.shape[1:3]):  # The outer taps see only padding.
        return flat_product(x, kernel[1, 1])
    if x.shape[1] % dilation == x.shape[2] % dilation == 0:
        # A dilated convolution is a plain one on each of the interleaved grids.
        steps = {"y": dilation, "x": dilation}
        grids = rearrange(x, "n (h y) (w x) c -> (n y x) h w c", **steps)
        if suits_winograd(grids, kernel):
            return rearrange(winograd(grids, kernel), "(n y x) h w c -> n (h y) (w x) c", **steps)
    return _three_by_three(x, kernel, dilation)


def _is_ordinary(x: jax.Array, kernel: jax.Array, strides: Sequence[int], **options: Any) -> bool:
    """Whether this is a full or depthwise NHWC convolution of floats that treats both axes alike.

    Any further option that is set, such as a `precision`, is left to XLA.
    """
    layout = options.pop("dimension_numbers", None)
    if jax.lax.conv_dimension_numbers(x.shape, kernel.shape, layout) != _NHWC:
        return False
    groups = options.pop("feature_group_count", 1)
    dilations = options.pop("rhs_dilation", None) or (1, 1)
    input_dilations = options.pop("lhs_dilation", None) or (1, 1)
    return (
        all(value is None for value in options.values())
        and all(rows == cols for rows, cols in (kernel.shape[:2], strides, dilations))
        and tuple(input_dilations) == (1, 1)
        and (groups == 1 or groups == x.shape[3] == kernel.shape[3])
        and x.shape[3] == groups * kernel.shape[2]
        and x.dtype == kernel.dtype
        and x.dtype in (jnp.float32, jnp.bfloat16, jnp.float16)
        and x.size > 0
    )


def _product_of_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    size = len(kernel)
    whole = x[:, : x.shape[1] // size * size, : x.shape[2] // size * size]
    tiles = rearrange(whole, "n (h y) (w x) c -> n h w (y x c)", y=size, x=size)
    return flat_product(tiles, kernel)


def shifts_of(
    x: jax.Array, size: int, stride: int, dilation: int, pads: Pads, fill: float = 0
) -> list[jax.Array]:
    """The input, padded with `fill`, as each tap of a square window sees it, row by row."""
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)), constant_values=fill)
    height, width = (side - dilation * (size - 1) for side in x.shape[1:3])
    shifts = []
    for top, left in itertools.product(range(0, size * dilation, dilation), repeat=2):
        end = (len(x), top + height, left + width, x.shape[3])
        shifts.append(jax.lax.slice(x, (0, top, left, 0), end, (1, stride, stride, 1)))
    return shifts


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _sum_of_shifts(
    x: jax.Array, kernel: jax.Array, stride: int, dilation: int, pads: Pads
) -> jax.Array:
    """A depthwise convolution. Under jit, its many slices are traced only once for each shape."""
    taps = kernel.reshape(-1, kernel.shape[-1]).astype(jnp.float32)
    products = map(jnp.multiply, shifts_of(x, len(kernel), stride, dilation, pads), taps)
    return functools.reduce(jnp.add, products).astype(x.dtype)


def _tap_by_tap(
    x: jax.Array, kernel: jax.Array, stride: int, dilation: int, pads: Pads
) -> jax.Array:
    """`_sum_of_shifts` as a loop, whose kernel gradient is one small program for any kernel."""
    size, reach = len(kernel), dilation * (len(kernel) - 1)
    x = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    window = (len(x), x.shape[1] - reach, x.shape[2] - reach, x.shape[3])

    @functools.partial(jax.checkpoint, prevent_cse=False)  # Or every shift would be kept.
    def term(corner: jax.Array, tap: jax.Array) -> jax.Array:
        shift = jax.lax.dynamic_slice(x, (0, *corner, 0), window, allow_negative_indices=False)
        return jax.lax.slice(shift, (0, 0, 0, 0), window, (1, stride, stride, 1)) * tap

    corners = dilation * np.int32(list(np.ndindex(size, size)))
    taps = kernel.reshape(size * size, -1).astype(jnp.float32)
    zeros = jnp.zeros_like(jax.eval_shape(term, corners[0], taps[0]))
    total, _ = jax.lax.scan(lambda total, one: (total + term(*one), None), zeros, (corners, taps))
    return total.astype(x.dtype)


_depthwise = jax.custom_jvp(_sum_of_shifts, nondiff_argnums=(2, 3, 4))


@_depthwise.defjvp
@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _depthwise_tangent(
    stride: int, dilation: int, pads: Pads, primals: Pair, tangents: Pair
) -> Pair:
    (x, kernel), (dx, dkernel) = primals, tangents
    output = _depthwise(x, kernel, stride, dilation, pads)
    if stride == 1:  # Transposed twice, so that the gradient shifts the cotangent and pads once.
        reach = dilation * (len(kernel) - 1)
        rest = tuple((reach - before, reach - after) for before, after in pads)

        def adjoint(y: jax.Array) -> jax.Array:
            return _sum_of_shifts(y, kernel[::-1, ::-1], 1, dilation, rest)

        by_input = jax.linear_transpose(adjoint, output)(dx)[0]
    else:
        by_input = _sum_of_shifts(dx, kernel, stride, dilation, pads)
    return output, by_input + _tap_by_tap(x, dkernel, stride, dilation, pads)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _product_of_patches(
    x: jax.Array, kernel: jax.Array, stride: int, dilation: int, pads: Pads
) -> jax.Array:
    x, reach = jnp.pad(x, ((0, 0), *pads, (0, 0))), dilation * (len(kernel) - 1)
    for axis in (2, 1):
        length, starts = x.shape[axis] - reach, range(0, reach + 1, dilation)
        taps = [jax.lax.slice_in_dim(x, start, start + length, stride, axis) for start in starts]
        x = jnp.concatenate(taps, axis=-1)
    return flat_product(x, kernel)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3, 4))
def _large_strided(
    x: jax.Array, kernel: jax.Array, stride: int, dilation: int, pads: Pads
) -> jax.Array:
    """Its patches are large, so they pay only where a gradient uses them again."""
    strides, dilations = (stride, stride), (dilation, dilation)
    return jax.lax.conv_general_dilated(x, kernel, strides, pads, None, dilations, _NHWC)


@_large_strided.defjvp
def _strided_tangent(stride: int, dilation: int, pads: Pads, primals: Pair, tangents: Pair) -> Pair:
    form = functools.partial(_product_of_patches, stride=stride, dilation=dilation, pads=pads)
    return jax.jvp(form, primals, tangents)


def _same_size(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, (dilation,) * 2, _NHWC)


@functools.partial(jax.checkpoint, static_argnums=(2,), prevent_cse=False)
def _by_rows(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    """`_same_size` for 3x3, in a form whose kernel gradient is one matrix product."""

    def shifted(grid: jax.Array, axis: int, by: int) -> jax.Array:
        pads = [(-by, by, 0) if place == axis else (0, 0, 0) for place in range(4)]
        return jax.lax.pad(grid, jnp.zeros((), grid.dtype), pads)

    steps = (-dilation, 0, dilation)
    sideways = jnp.concatenate([shifted(x, 2, by).reshape(-1, x.shape[3]) for by in steps], 1)
    rows = jnp.split(sideways @ rearrange(kernel, "y x i o -> (x i) (y o)"), 3, 1)
    above, level, below = (row.reshape(*x.shape[:3], -1) for row in rows)
    return shifted(above, 1, -dilation) + shifted(level, 1, 0) + shifted(below, 1, dilation)


_three_by_three = jax.custom_jvp(_same_size, nondiff_argnums=(2,))


@_three_by_three.defjvp
def _tangent(dilation: int, primals: Pair, tangents: Pair) -> Pair:
    (x, kernel), (dx, dkernel) = primals, tangents
    tangent = _same_size(dx, kernel, dilation) + _by_rows(x, dkernel, dilation)
    return _same_size(x, kernel, dilation), tangent
