import flax.linen as nn
import numpy as np
import pytest

from gbgm_jax.models.layers.initialisers import variance_scaling
from tests.helpers import KEY


@pytest.mark.parametrize("arguments", [(2.0, "fan_out", "normal"), (1 / 3, "fan_in", "uniform")])
@pytest.mark.parametrize("shape", [(3, 3, 5, 7), (5, 7)])
def test_the_values_are_flaxs(arguments, shape):
    expected = nn.initializers.variance_scaling(*arguments)(KEY, shape)
    np.testing.assert_array_equal(variance_scaling(*arguments)(KEY, shape), expected)
