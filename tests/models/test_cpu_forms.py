"""The forms that are faster on a CPU give XLA's own values and derivatives."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax.models.convolution import convolve
from gbgm_jax.models.products import bfloat16_product


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def value_and_derivatives(function, *arguments):
    value, pull_back = jax.vjp(function, *arguments)
    return value, pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape))


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (1, 2), (1, 6), (1, 18), (2, 1)])
def test_convolutions(stride, dilation):
    arguments = normal((2, 7, 10, 3), (3, 3, 3, 5))

    def results(convolution):
        def function(x, kernel):
            return convolution(
                x,
                kernel,
                (stride, stride),
                [(dilation, dilation)] * 2,
                rhs_dilation=(dilation, dilation),
                feature_group_count=1,
                dimension_numbers=("NHWC", "HWIO", "NHWC"),
            )

        forward_mode = jax.jvp(function, arguments, arguments)
        return value_and_derivatives(function, *arguments), forward_mode

    chex.assert_trees_all_close(results(convolve), results(jax.lax.conv_general_dilated), atol=1e-4)


@pytest.mark.parametrize("width", [16, 5])
def test_bfloat16_products(width):
    arguments = normal((2, 3, width), (width, 4))
    ours, exact = (value_and_derivatives(f, *arguments) for f in (bfloat16_product, jnp.matmul))
    chex.assert_trees_all_close(ours, exact, atol=0.05)
