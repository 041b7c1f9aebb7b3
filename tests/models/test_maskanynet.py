import functools
import runpy

import chex
import jax
import numpy as np
import optax
import pytest
from flax import traverse_util

from gbgm_jax import models
from gbgm_jax.models.network import FUSION, REUSE, plain_path
from tests.helpers import KEY, ROOT, SMALL_FAMILIES, random_variables
from tests.models.test_weights import exported

IMAGES, OTHERS = np.random.default_rng(0).normal(size=(2, 4, 16, 16, 3)).astype(np.float32)
SHAPE = jax.ShapeDtypeStruct(IMAGES.shape, IMAGES.dtype)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {"ffa_depth": 1}) for family in SMALL_FAMILIES),
        ("two_layers", {"cut": 2}),
        ("two_layers", {"fusion": "image"}),
        ("two_layers", {"fusion": "decision"}),
    ],
)
def test_a_wrapped_model_starts_as_the_plain_one_and_trains_both_branches(
    family, options, monkeypatch
):
    if family in SMALL_FAMILIES:
        monkeypatch.setitem(models.BACKBONES, family, SMALL_FAMILIES[family])
    plain = models.create(family, 3)
    wrapped = models.create(family, 3, maskanynet=True, **options)
    baseline, variables = plain.lazy_init(KEY, SHAPE), wrapped.lazy_init(KEY, SHAPE)

    expected, flat = traverse_util.flatten_dict(baseline), traverse_util.flatten_dict(variables)
    assert expected.keys() < flat.keys()
    for path in flat.keys() - {path for path in flat if FUSION in path}:
        np.testing.assert_array_equal(flat[path], expected[plain_path(path)])
    logits = jax.jit(wrapped.apply)(variables, IMAGES)  # No key, and no reuse images.
    np.testing.assert_allclose(logits, jax.jit(plain.apply)(baseline, IMAGES), atol=1e-6)

    @jax.jit
    @functools.partial(jax.grad, argnums=(0, 1, 2))
    def gradients(params, images, reuse):
        inputs = variables | {"params": params}
        logits, _ = wrapped.apply(inputs, images, reuse=reuse, train=True, mutable=True)
        return optax.softmax_cross_entropy_with_integer_labels(logits, np.array([0, 1, 2, 0])).sum()

    params = variables["params"]
    for _ in range(2):
        grads, *to_inputs = jax.device_get(gradients(params, IMAGES, OTHERS))
        params = jax.tree.map(lambda p, g: p - 0.1 * g, jax.device_get(params), grads)
    assert all(gradient.any() for gradient in to_inputs)
    grads = traverse_util.flatten_dict(grads)
    for path in (path for path in grads if REUSE in path and path[-1] == "kernel"):
        assert grads[path].any()
        assert grads[plain_path(path)].any()


@pytest.mark.parametrize("fusion", ["features", "decision"])
def test_every_way_to_initialise_gives_the_same_variables_and_their_output(fusion):
    model = models.create("two_layers", 3, maskanynet=True, fusion=fusion, ffa_depth=0)

    @jax.jit
    def run(key):
        output, variables = model.init_with_output(key, IMAGES, reuse=OTHERS)
        by_name, _ = model.init_with_output(key, IMAGES, reuse=OTHERS, method="__call__")
        expected = model.init(key, IMAGES)
        return (output, by_name, model.apply(expected, IMAGES, reuse=OTHERS)), variables, expected

    outputs, variables, expected = run(KEY)
    chex.assert_trees_all_equal(variables, expected)
    chex.assert_trees_all_close(model.lazy_init(KEY, SHAPE), expected, atol=1e-7)
    chex.assert_trees_all_close(*outputs, atol=1e-7)


def test_a_backbone_that_is_wrapped_by_hand_keeps_its_options():
    plain = SMALL_FAMILIES["resnet"](image_size=16, remat=True, frozen_stages=1)
    wrapped = models.MaskAnyNet(plain)
    assert (wrapped.image_size, wrapped.remat, wrapped.frozen_stages) == (16, True, 1)
    assert models.MaskAnyNet(plain, frozen_stages=2).frozen_stages == 2
    with pytest.raises(ValueError, match="MaskAnyNet has no stochastic depth"):
        models.MaskAnyNet(plain, drop_path=0.1)


def test_the_stages_keep_their_shapes_at_every_cut():
    plain = SMALL_FAMILIES["vit"]()

    def shapes(backbone):
        run = functools.partial(backbone.init_with_output, train=False)
        return [(f.grid, f.prefix) for f in jax.eval_shape(run, KEY, SHAPE)[0]]

    for cut in range(len(plain.stages()) + 1):
        assert shapes(models.MaskAnyNet(plain, cut)) == shapes(plain)
    with pytest.raises(ValueError, match="cut must be from 0 to 3"):
        shapes(models.MaskAnyNet(plain, 4))


@pytest.mark.parametrize("fusion", ["features", "decision"])
def test_plain_weights_are_grafted_into_both_branches(tmp_path, fusion):
    plain, baseline = exported(tmp_path)
    wrapped, variables = models.pretrained(tmp_path, maskanynet=True, fusion=fusion)
    chex.assert_trees_all_equal_shapes(variables, random_variables(wrapped, IMAGES))
    expected = traverse_util.flatten_dict(baseline)
    second = {p: a for p, a in traverse_util.flatten_dict(variables).items() if REUSE in p}
    assert second
    for path, array in second.items():
        np.testing.assert_array_equal(array, expected[plain_path(path)])
    logits = jax.jit(wrapped.apply)(variables, IMAGES)
    np.testing.assert_allclose(logits, jax.jit(plain.apply)(baseline, IMAGES), atol=1e-6)


@pytest.mark.parametrize(
    "name", ["resnet34", "efficientnetv2_s", "vit_base_patch16_224", "swin_tiny_patch4_window7_224"]
)
def test_the_default_fusion_is_cheap(name):
    cost = runpy.run_path(ROOT / "benchmarks/maskanynet_cost.py")["cost"]
    parameters, flops = np.divide(cost(name, 224, maskanynet=True), cost(name, 224))
    assert 1 < parameters <= 1.05
    assert 1 < flops <= 1.2
