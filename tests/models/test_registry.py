import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax import models
from gbgm_jax.errors import InputError
from gbgm_jax.models.backbones.vit import resize_positions
from gbgm_jax.models.layers.cpu_forms.convolution import convolve
from tests.helpers import KEY, SMALL_FAMILIES, random_variables

PARAMETERS = {
    "cifar_resnet20": 269_722,
    "cifar_resnet32": 464_154,
    "cifar_resnet44": 658_586,
    "cifar_resnet56": 853_018,
    "cifar_resnet110": 1_727_962,
    "cifar_resnet1202": 19_421_274,
    "resnet18": 11_689_512,
    "resnet34": 21_797_672,
    "resnet50": 25_557_032,
    "resnet101": 44_549_160,
    "wrn_28_10": 36_479_194,
    "efficientnet_b0": 5_288_548,
    "efficientnet_l2": 480_309_308,
    "efficientnetv2_s": 21_458_488,
    "vit_base_patch16_224": 86_567_656,
    "swin_tiny_patch4_window7_224": 28_288_354,
}
# The `tf_` twins differ only in padding, and the parity tests run them.
NAMES = [name for name in models.BACKBONES if not name.startswith("tf_")]


@pytest.mark.parametrize("name", NAMES)
def test_stages_describe_their_outputs_and_parameters_are_as_published(name):
    backbone = models.BACKBONES[name]()
    images = jax.ShapeDtypeStruct((2, 65, 90, 3), jnp.bfloat16)
    run = functools.partial(backbone.init_with_output, train=False)
    outputs, variables = jax.eval_shape(run, KEY, images)
    for stage, features in zip(backbone.stages(), outputs, strict=True):
        rows, cols = -(-65 // stage.stride), -(-90 // stage.stride)
        assert features.grid.shape == (2, rows, cols, stage.channels)
        assert features.grid.dtype == jnp.bfloat16
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}
    wrapped = functools.partial(models.MaskAnyNet(backbone).init_with_output, train=False)
    assert jax.eval_shape(wrapped, KEY, images)[0] == outputs
    if name in PARAMETERS:
        head = (backbone.stages()[-1].channels + 1) * (
            10 if name.startswith(("cifar", "wrn")) else 1000
        )
        body = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
        assert body + head == PARAMETERS[name]


@pytest.mark.parametrize("family", SMALL_FAMILIES)
def test_a_backbone_can_be_entered_at_any_stage_and_drops_paths_only_in_training(family):
    backbone = SMALL_FAMILIES[family](drop_path=0.5)
    images = jax.random.normal(KEY, (4, 19, 22, 3))
    variables = random_variables(backbone, images)

    @jax.jit
    def run(variables):
        whole = backbone.apply(variables, images, train=False)
        rest = backbone.apply(variables, whole[1], train=False, start=2)
        draws = [
            backbone.apply(variables, images, train=True, rngs={"dropout": key}, mutable=True)[0]
            for key in jax.random.split(KEY)
        ]
        return whole[2:], rest, [outputs[-1].grid for outputs in draws]

    whole, rest, draws = run(variables)
    chex.assert_trees_all_close(whole, rest, atol=1e-5)
    assert not np.allclose(*draws)


@pytest.mark.parametrize("family", ["vit", "swin"])
def test_the_last_row_and_column_reach_the_output(family):
    model = models.Classifier(SMALL_FAMILIES[family](), 3)
    images = jax.random.normal(KEY, (1, 19, 23, 3))
    variables = random_variables(model, images)
    influence = jax.jit(jax.grad(lambda x: model.apply(variables, x)[0, 0]))(images)
    assert np.abs(influence).sum(-1).min() > 0


def test_scanned_blocks_compute_what_unrolled_ones_do(monkeypatch):
    model, images = models.create("cifar_resnet20", 3), jax.random.normal(KEY, (2, 8, 8, 3))
    variables = random_variables(model, images)
    expected = jax.jit(model.apply)(variables, images)
    for tree in variables.values():
        for layer in ("layer1", "layer2", "layer3"):
            blocks = [tree["backbone"].pop(f"{layer}.{i}") for i in (1, 2)]
            stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *blocks)
            tree["backbone"][f"{layer}.rest"] = {"stack": stacked}
    monkeypatch.setattr("gbgm_jax.models.backbones.cifar_resnet._MOST_UNROLLED", 1)
    np.testing.assert_allclose(jax.jit(model.apply)(variables, images), expected, atol=1e-5)


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize(
    ("stride", "dilation", "side"), [(1, 1, 2), (2, 1, 8), (2, 1, 7), (1, 2, 4)]
)
def test_the_cpu_forms_are_convolutions(groups, stride, dilation, side):
    x = jax.random.normal(KEY, (2, side, 7, 4))
    kernel = jax.random.normal(KEY, (5, 5, 4 // groups, 4))
    arguments = (kernel, (stride, stride), "SAME")
    options = {"rhs_dilation": (dilation, dilation), "feature_group_count": groups}
    options["dimension_numbers"] = ("NHWC", "HWIO", "NHWC")
    expected = jax.lax.conv_general_dilated(x, *arguments, **options)
    ours = jax.jit(lambda x: convolve(x, *arguments, **options))
    assert "conv_general" not in str(jax.make_jaxpr(ours)(x))
    np.testing.assert_allclose(ours(x), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["airbench", "yolo12n"])
@pytest.mark.parametrize("maskanynet", [False, True])
def test_a_family_without_stochastic_depth_refuses_it(name, maskanynet):
    with pytest.raises(InputError, match="has no stochastic depth"):
        models.create(name, drop_path=0.1, maskanynet=maskanynet)


@pytest.mark.parametrize("name", ["mit_b0", "restormer_small"])
def test_the_other_families_with_stochastic_depth_use_it(name):
    backbone, rates = models.create_backbone(name, drop_path=0.25), []

    def record(call, args, kwargs, context):
        if isinstance(context.module, nn.Dropout):
            rates.append(context.module.rate)
        return call(*args, **kwargs)

    with nn.intercept_methods(record):
        jax.eval_shape(lambda: backbone.init(KEY, jnp.zeros((1, 8, 8, 3)), train=True))
    assert (rates[0], rates[-1]) == (0, 0.25)


def test_resizing_positions_leaves_the_class_token_alone():
    positions = jnp.ones((1, 197, 4)).at[0, 0].set(9)
    resized = resize_positions(positions, 8, 12)
    np.testing.assert_allclose(resized, jnp.ones((1, 97, 4)).at[0, 0].set(9), atol=1e-5)


@pytest.mark.parametrize(("rate", "varies"), [(0.0, False), (0.3, True)])
def test_a_wide_resnet_drops_values_inside_its_blocks(rate, varies):
    model, images = (
        models.create("wrn_28_10", 3, block_dropout=rate),
        np.ones((2, 8, 8, 3), np.float32),
    )
    variables = jax.eval_shape(model.init, KEY, images)

    def in_training(variables):
        return model.apply(variables, images, train=True, rngs={"dropout": KEY}, mutable=True)

    assert ("random_bits" in str(jax.make_jaxpr(in_training)(variables))) == varies
