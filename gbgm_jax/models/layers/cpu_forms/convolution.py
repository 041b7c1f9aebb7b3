"""NHWC convolutions, in other forms where XLA's own are slow on a CPU."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from einops import rearrange

from gbgm_jax.models.layers.cpu_forms.products import flat_product
from gbgm_jax.models.layers.cpu_forms.winograd import suits_winograd, winograd
from gbgm_jax.target import current_target

Padding = str | Sequence[tuple[int, int]]

_NARROW = 64  # Channels.


def convolve(
    x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Padding, **options: Any
) -> jax.Array:
    """Stands in for `jax.lax.conv_general_dilated`, with square kernels."""
    size, stride, dilation = len(kernel), strides[0], options["rhs_dilation"][0]
    depthwise = options["feature_group_count"] > 1
    # XLA takes a path 100 times slower when the grid, or its gradient, is smaller than the kernel.
    small = -(-min(x.shape[1:3]) // stride) < size
    # Its kernel gradients transpose the input, which is most of a narrow layer's time.
    narrow = size == 3 and stride > 1 and x.shape[3] < _NARROW
    on_cpu = current_target().is_cpu
    unpadded = padding == "VALID" or size == 1
    if on_cpu and size == stride and unpadded and not depthwise:
        return _product_of_tiles(x, kernel)
    if not (on_cpu and (depthwise or small or narrow)):
        if on_cpu and (size, stride) == (3, 1):
            if dilation == 1 and suits_winograd(x, kernel):
                return winograd(x, kernel)
            return _three_by_three(x, kernel, dilation)
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)
    if isinstance(padding, str):
        reach = dilation * (size - 1) + 1
        padding = jax.lax.padtype_to_pads(x.shape[1:3], (reach, reach), strides, padding)
    if depthwise and stride == 1:
        return _depthwise(x, kernel, dilation, tuple(padding))
    form = _sum_of_shifts if depthwise else _product_of_patches
    return form(x, kernel, stride, dilation, tuple(padding))


def _product_of_tiles(x: jax.Array, kernel: jax.Array) -> jax.Array:
    size = len(kernel)
    whole = x[:, : x.shape[1] // size * size, : x.shape[2] // size * size]
    tiles = rearrange(whole, "n (h y) (w x) c -> n h w (y x c)", y=size, x=size)
    return flat_product(tiles, kernel)


def _shifts(x: jax.Array, size: int, stride: int, dilation: int, padding: Any) -> list[jax.Array]:
    """The input as each tap of the kernel sees it."""
    x = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    height, width = (side - dilation * (size - 1) for side in x.shape[1:3])
    return [
        jax.lax.slice(
            x,
            (0, top, left, 0),
            (len(x), top + height, left + width, x.shape[3]),
            (1, stride, stride, 1),
        )
        for top, left in itertools.product(range(0, size * dilation, dilation), repeat=2)
    ]


# Under jit, so that the many slices are traced once for each shape and not once for each layer.
@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _sum_of_shifts(x: jax.Array, kernel: jax.Array, *geometry: Any) -> jax.Array:
    taps = kernel.reshape(-1, kernel.shape[-1]).astype(jnp.float32)
    products = map(jnp.multiply, _shifts(x, len(kernel), *geometry), taps)
    return functools.reduce(jnp.add, products).astype(x.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _depthwise(x: jax.Array, kernel: jax.Array, dilation: int, padding: Any) -> jax.Array:
    return _sum_of_shifts(x, kernel, 1, dilation, padding)


@_depthwise.defjvp
@functools.partial(jax.jit, static_argnums=(0, 1))
def _depthwise_tangent(dilation: int, padding: Any, primals: Any, tangents: Any) -> Any:
    """Transposed twice, so that gradients shift the cotangent and keep no shifts of the input."""
    output, reach = _depthwise(*primals, dilation, padding), dilation * (len(primals[1]) - 1)
    rest = tuple((reach - before, reach - after) for before, after in padding)

    def scattered(x: jax.Array, kernel: jax.Array) -> jax.Array:
        def adjoint(y: jax.Array) -> jax.Array:
            return _sum_of_shifts(y, kernel[::-1, ::-1], 1, dilation, rest)

        return jax.linear_transpose(adjoint, output)(x)[0]

    return output, jax.jvp(scattered, primals, tangents)[1]


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _product_of_patches(x: jax.Array, kernel: jax.Array, *geometry: Any) -> jax.Array:
    patches = jnp.concatenate(_shifts(x, len(kernel), *geometry), axis=-1)
    return flat_product(patches, kernel)


def _same_size(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, (dilation,) * 2, layout)


@functools.partial(jax.checkpoint, static_argnums=(2,), prevent_cse=False)
def _by_rows(x: jax.Array, kernel: jax.Array, dilation: int) -> jax.Array:
    """`_same_size` for 3x3, in a form whose kernel gradient is one matrix product."""

    def shifted(grid: jax.Array, axis: int, by: int) -> jax.Array:
        pads = [(-by, by, 0) if place == axis else (0, 0, 0) for place in range(4)]
        return jax.lax.pad(grid, jnp.zeros((), grid.dtype), pads)

    steps = (-dilation, 0, dilation)
    sideways = jnp.concatenate([shifted(x, 2, by).reshape(-1, x.shape[3]) for by in steps], 1)
    rows = jnp.split(sideways @ rearrange(kernel, "y x i o -> (x i) (y o)"), 3, 1)
    grids = (row.reshape(*x.shape[:3], -1) for row in rows)
    return functools.reduce(jnp.add, map(shifted, grids, (1, 1, 1), steps))


_three_by_three = jax.custom_jvp(_same_size, nondiff_argnums=(2,))


@_three_by_three.defjvp
def _tangent(dilation: int, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    (x, kernel), (dx, dkernel) = primals, tangents
    tangent = _same_size(dx, kernel, dilation) + _by_rows(x, dkernel, dilation)
    return _same_size(x, kernel, dilation), tangent
