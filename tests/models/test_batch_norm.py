"""How BatchNorm's running statistics move in training, and when they must not."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import traverse_util

from gbgm_jax import models
from gbgm_jax.models.backbones.airbench import Airbench
from gbgm_jax.models.network import FUSION, REUSE
from tests.helpers import KEY, SMALL_FAMILIES, random_variables

IMAGES = np.random.default_rng(0).normal(size=(8, 8, 8, 3)).astype(np.float32)


def layer(x, train, width, rate):
    """Half of it uses Linen's own layers, as a user's backbone may."""
    x = models.layers.batch_norm(models.layers.conv(x, width, 1, 2, name="conv"), train, name="bn")
    y = nn.BatchNorm(name="linen")(x, not train)
    return x + models.layers.drop_branch(y, train, rate)


class ThreeStrides(models.Backbone):
    def stages(self):
        block = models.on_grid(layer, width=4, rate=self.drop_path)
        return [models.Stage(4, 2**level, {f"level{level}": block}) for level in (1, 2, 3)]


def moved_statistics(before, after):
    before, after = (traverse_util.flatten_dict(tree["batch_stats"]) for tree in (before, after))
    return {path: not np.array_equal(before[path], after[path]) for path in before}


class Pyramid(models.Detector):
    def __call__(self, images, *, train):
        return self.pyramid(images, train, reuse=-images)[8]


@pytest.mark.parametrize("remat", [False, True])
def test_frozen_norm_fixes_only_the_backbones_own_statistics(remat):
    backbone = models.MaskAnyNet(ThreeStrides(), ffa_depth=1, remat=remat)
    model = Pyramid(backbone, 3, frozen_norm=True)
    variables = random_variables(model, IMAGES)
    step = jax.jit(functools.partial(model.apply, train=True, mutable=["batch_stats"]))
    moved = moved_statistics(variables, step(variables, IMAGES)[1])
    assert any(REUSE in path for path in moved) and any(moved.values())
    assert moved == {path: FUSION in path for path in moved}


def test_frozen_norm_uses_the_stored_statistics_and_leaves_stochastic_depth_on():
    def output(drop_path, train, seed=0):
        model = Pyramid(ThreeStrides(drop_path=drop_path), 3, frozen_norm=True)
        run = functools.partial(model.apply, train=train, rngs={"dropout": jax.random.key(seed)})
        return jax.jit(run)(random_variables(model, IMAGES), IMAGES)

    np.testing.assert_allclose(output(0, train=True), output(0, train=False), atol=1e-6)
    assert not np.allclose(output(0.5, train=True), output(0.5, train=True, seed=1))


@pytest.mark.parametrize("cut", [0, 1])
def test_frozen_stages_leave_the_fusion_and_the_later_stages_in_training(cut):
    backbone = models.MaskAnyNet(ThreeStrides(frozen_stages=2), cut, ffa_depth=1)
    variables = random_variables(backbone, IMAGES)
    step = jax.jit(functools.partial(backbone.apply, train=True, mutable=["batch_stats"]))
    moved = moved_statistics(variables, step(variables, IMAGES)[1])
    assert moved == {path: path[0] in (FUSION, "level3") for path in moved}


# A batch with a mean of 3 and a variance of 4 meets running statistics of 1 and 2.
KEEPING_NINE_TENTHS = (1.2, 2.2)
KEEPING_SIX_TENTHS = (1.8, 2.8)


@pytest.mark.parametrize(
    ("backbone", "expected"),
    [
        (SMALL_FAMILIES["cifar_resnet"](), KEEPING_NINE_TENTHS),
        (SMALL_FAMILIES["resnet"](), KEEPING_NINE_TENTHS),
        (SMALL_FAMILIES["efficientnet"](), KEEPING_NINE_TENTHS),
        (SMALL_FAMILIES["efficientnet"](tensorflow=True), KEEPING_NINE_TENTHS),
        (models.BACKBONES["yolo12n"](), KEEPING_NINE_TENTHS),
        (models.MaskAnyNet(SMALL_FAMILIES["vit"](), ffa_depth=1), KEEPING_NINE_TENTHS),
        (Airbench((8,)), KEEPING_SIX_TENTHS),
    ],
    ids=["cifar_resnet", "resnet", "efficientnet", "tf", "yolo", "fusion", "airbench"],
)
def test_the_running_statistics_after_a_step(backbone, expected):
    def known_batch(call, args, kwargs, context):
        if isinstance(context.module, nn.BatchNorm):
            ones_and_fives = np.float32([1, 5]).reshape(2, 1, 1, 1)
            args = (jnp.broadcast_to(ones_and_fives, args[0].shape),)
        return call(*args, **kwargs)

    def step(variables):
        with nn.intercept_methods(known_batch):
            return backbone.apply(variables, IMAGES[:2], train=True, stop=3, mutable="batch_stats")[
                1
            ]

    shapes = jax.eval_shape(lambda: backbone.init(KEY, IMAGES, train=False, stop=3))
    start = jax.tree.map_with_path(
        lambda path, leaf: np.full(leaf.shape, 2 if path[-1].key == "var" else 1, np.float32),
        shapes,
    )
    statistics = traverse_util.flatten_dict(jax.jit(step)(start)["batch_stats"])
    assert statistics
    for path, values in statistics.items():
        np.testing.assert_allclose(values, expected[path[-1] == "var"], rtol=1e-6)
