"""The forms that are faster on a CPU give XLA's own values and derivatives."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from gbgm_jax.models.backbones.restormer import _channel_attention
from gbgm_jax.models.layers.cpu_forms.convolution import convolve
from gbgm_jax.models.layers.cpu_forms.products import bfloat16_product
from gbgm_jax.models.layers.cpu_forms.winograd import suits_winograd, winograd


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def value_and_derivatives(function, *arguments):
    value, pull_back = jax.vjp(function, *arguments)
    return value, pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape))


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize(
    ("size", "stride", "dilation"),
    [(1, 1, 1), (3, 1, 1), (3, 1, 2), (3, 1, 6), (3, 1, 18), (3, 2, 1), (5, 1, 1)],
)
def test_convolutions(size, stride, dilation, depthwise):
    arguments = normal((2, 7, 10, 3), (size, size, 1, 3) if depthwise else (size, size, 3, 5))

    def results(convolution):
        def function(x, kernel):
            return convolution(
                x,
                kernel,
                (stride, stride),
                [(dilation * (size // 2),) * 2] * 2,
                rhs_dilation=(dilation, dilation),
                feature_group_count=3 if depthwise else 1,
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )

        forward_mode = jax.jvp(function, arguments, arguments)
        return value_and_derivatives(function, *arguments), forward_mode

    chex.assert_trees_all_close(results(convolve), results(jax.lax.conv_general_dilated), atol=1e-4)


@pytest.mark.parametrize("shape", [(32, 8, 8), (24, 7, 10), (128, 4, 3)])
def test_winograds_convolution(shape):
    x, kernel = normal((*shape, 64), (3, 3, 64, 128))
    assert suits_winograd(x, kernel)
    assert not suits_winograd(x.astype(jnp.bfloat16), kernel)

    def direct(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)

    results = [jax.tree.leaves(value_and_derivatives(f, x, kernel)) for f in (winograd, direct)]
    for ours, exact in zip(*results, strict=True):
        np.testing.assert_allclose(ours, exact, atol=2e-5 * np.abs(exact).max())


@pytest.mark.parametrize("width", [16, 5])
def test_bfloat16_products(width):
    arguments = normal((2, 3, width), (width, 4))
    ours, exact = (value_and_derivatives(f, *arguments) for f in (bfloat16_product, jnp.matmul))
    chex.assert_trees_all_close(ours, exact, atol=0.05)


def test_channel_attention_keeps_its_heads_apart():
    class Attention(nn.Module):
        @nn.compact
        def __call__(self, *grids):
            return _channel_attention(*grids, heads=2)

    grids, temperature = normal(*[(1, 4, 5, 6)] * 3), np.float32([0.5, 3])
    variables = {"params": {"attn.temperature": {"table": temperature.reshape(2, 1, 1)}}}
    attended = Attention().apply(variables, *grids).reshape(20, 2, 3)
    for head, sharpness in enumerate(temperature):
        query, key, value = (grid.reshape(20, 2, 3)[:, head] for grid in grids)
        cosines = (query / np.linalg.norm(query, axis=0)).T @ (key / np.linalg.norm(key, axis=0))
        expected = value @ special.softmax(sharpness * cosines, axis=1).T
        np.testing.assert_allclose(attended[:, head], expected, atol=1e-5)
