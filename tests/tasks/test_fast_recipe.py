"""The network and the optimiser of `cifar10_fast`."""

import chex
import jax
import numpy as np
import pytest

from gbgm_jax import masks, models
from gbgm_jax.cli import main
from gbgm_jax.config import load_config
from gbgm_jax.models.backbones.airbench import Airbench
from gbgm_jax.train import train
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.optimizers import build_optimizer
from gpu.lowering import training_call
from gpu.recipes import offline_trainer
from tests.helpers import KEY, SMALL, noise, saved_state


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    monkeypatch.setitem(models.BACKBONES, "narrow", lambda **options: Airbench((8, 16), **options))


def updated(settings, params, gradients):
    optimizer = build_optimizer(load_config("cifar10_fast", settings).train, lambda step: 0.1)
    return optimizer.update(gradients, optimizer.init(params), params)[0]


def test_the_stem_whitens_the_patches_that_it_was_fitted_to():
    images = np.float32(noise(64, 9, 9, 3) / 64 - 2 + noise(64, 1, 1, 1, seed=1) / 64 - 2)
    model = models.create("narrow", 3)
    variables = model.fitted_to(model.init(KEY, images), images)
    _, seen = model.apply(variables, images, capture_intermediates=True)
    (whitened,) = seen["intermediates"]["backbone"]["stem"]["whiten"]["__call__"]
    positive, negative = np.split(whitened.reshape(-1, 24), 2, axis=1)
    np.testing.assert_allclose(positive.T @ positive / len(positive), np.eye(12), atol=0.01)
    np.testing.assert_array_equal(negative, -positive)


def test_muon_evens_out_a_kernels_step_and_leaves_the_rest_to_sgd():
    rng = np.random.default_rng(0)
    gradient = np.float32(rng.normal(size=(3, 3, 4, 8)) * np.geomspace(1, 20, 8))
    gradients = {
        "backbone": {"conv": {"kernel": gradient}, "bn": {"bias": np.ones(8, "f4")}},
        "head": {"kernel": np.ones((8, 3), "f4")},
    }
    settings = {"train.muon.iterations": 5, "train.muon.bias_rate": 7, "train.momentum": 0}
    steps = updated(settings, jax.tree.map(np.zeros_like, gradients), gradients)
    step = steps["backbone"]["conv"]["kernel"].reshape(-1, 8)
    np.testing.assert_allclose(np.linalg.svd(step)[1], 0.1, rtol=0.35)
    assert (step * gradient.reshape(-1, 8)).sum() < 0
    np.testing.assert_allclose(steps["backbone"]["bn"]["bias"], -0.7, rtol=1e-6)
    np.testing.assert_allclose(steps["head"]["kernel"], -0.1, rtol=1e-6)


def test_a_large_kernel_is_shrunk_and_a_small_one_is_not():
    kernels = {
        name: {"kernel": np.full((3, 3, 4, 9), v, "f4")} for name, v in (("a", 1), ("b", 0.01))
    }
    params = {"backbone": kernels}
    steps = updated({}, params, jax.tree.map(np.zeros_like, params))["backbone"]
    assert np.linalg.norm(kernels["a"]["kernel"] + steps["a"]["kernel"]) == pytest.approx(3)
    assert not steps["b"]["kernel"].any()


@pytest.mark.parametrize("maskanynet", [False, True])
def test_it_learns_keeps_its_whitening_and_exports(folder, tmp_path, maskanynet):
    settings = SMALL | {"data.source": str(folder), "model.name": "narrow", "train.steps": 20}
    settings |= {"model.maskanynet.enabled": maskanynet, "train.muon.bias_rate": 5}
    settings |= {"train.batch_size": 24}  # The statistics follow the last two or three batches.
    assert train(load_config("cifar10_fast", settings), tmp_path)["metrics"]["top1"] > 0.9
    variables = saved_state(tmp_path)["variables"]
    bases = jax.tree.leaves(variables["constants"])
    assert len(bases) == 1 + maskanynet
    assert np.array_equal(bases[0], bases[-1])
    assert not np.allclose(bases[0], np.eye(12))
    assert main(["export", f"--workdir={tmp_path}"]) == 0
    chex.assert_trees_all_equal(models.pretrained(tmp_path / "export")[1], variables)


@pytest.mark.parametrize("mask", masks.MASKS)
def test_every_mask_fits_its_step(mask):
    trainer = offline_trainer("cifar10_fast", Devices.first(1), {"mask.name": mask})
    assert trainer.task.masking is not None
    call = training_call(trainer)
    assert "masked_fraction" in jax.eval_shape(call.program, *call.arguments)[1]
