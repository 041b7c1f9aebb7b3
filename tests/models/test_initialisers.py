import chex
import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import traverse_util

from gbgm_jax import models
from gbgm_jax.models.initial import InitialVariables
from gbgm_jax.models.layers.initialisers import normal, variance_scaling
from tests.helpers import KEY


@pytest.mark.parametrize("arguments", [(2.0, "fan_out", "normal"), (1 / 3, "fan_in", "uniform")])
@pytest.mark.parametrize("shape", [(3, 3, 5, 7), (5, 7), (300, 301)])
def test_the_values_are_flaxs(arguments, shape):
    expected = nn.initializers.variance_scaling(*arguments)(KEY, shape)
    np.testing.assert_array_equal(variance_scaling(*arguments)(KEY, shape), expected)


def test_normal_values_are_flaxs():
    np.testing.assert_array_equal(
        normal(0.02)(KEY, (5, 7)), nn.initializers.normal(0.02)(KEY, (5, 7))
    )


def test_traced_variables_are_inits_and_compile_no_layer():
    model = models.create("cifar_resnet8", 3, image_size=8, maskanynet=True)
    initial, compiled = InitialVariables(model), []

    def listener(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details["fun_name"])

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        variables = initial(KEY, initial.shapes)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert sum("uniform" in name or "normal" in name for name in compiled) == 1
    assert not [name for name in compiled if "conv_" in name or "patches" in name]
    expected = traverse_util.flatten_dict(model.init(KEY, np.zeros((1, 8, 8, 3), np.float32)))
    chex.assert_trees_all_equal(variables, expected)
    head = ("params", "head", "kernel")
    chex.assert_trees_all_equal(initial(KEY, [head]), {head: expected[head]})


def test_an_mae_starts_from_xaviers_weights():
    model = models.create_mae(
        "vit_tiny_patch4_32", decoder_width=64, decoder_depth=1, depth=2, xavier=True
    )
    images, visible = np.zeros((1, 32, 32, 3), np.float32), np.arange(16)[None]
    params = jax.jit(model.init)(KEY, images, visible)["params"]
    leaves = jax.tree.leaves_with_path(params)
    kernels = [np.asarray(leaf) for path, leaf in leaves if path[-1].key == "kernel"]
    assert len(kernels) > 10
    for kernel in kernels:
        bound = np.sqrt(6 / (kernel[..., 0].size + kernel.shape[-1]))
        assert 0.98 * bound < abs(kernel).max() <= 1.0001 * bound
