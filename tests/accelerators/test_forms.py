"""What is traced for an accelerator runs here on a CPU, and gives what the CPU's own forms give."""

from types import SimpleNamespace

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax import augment, models
from gbgm_jax.models.layers.basic import dense
from gbgm_jax.tasks.detection.assignment import cheapest_owners
from gpu.recipes import offline_trainer
from tests.helpers import (
    CPU,
    H100,
    KEY,
    SMALL_FAMILIES,
    noise,
    posing_as,
    random_variables,
    small_trainer,
)


def in_both_forms(function, *arguments):
    """The results for a CPU and for a GPU, having checked that the two programs differ."""
    results, programs = [], []
    for target in (CPU, H100):
        with target.chosen():
            traced = jax.jit(function).trace(*arguments)
            programs.append(str(traced.jaxpr))
            results.append(traced.lower().compile()(*arguments))
    assert programs[0] != programs[1]
    return results


@pytest.mark.parametrize("family", SMALL_FAMILIES)
def test_a_networks_loss_and_gradients(family):
    model = models.Classifier(SMALL_FAMILIES[family](), 3)
    images = np.random.default_rng(0).normal(size=(4, 16, 16, 3)).astype(np.float32)
    variables = random_variables(model, images)

    def loss(params):
        logits, _ = model.apply(variables | {"params": params}, images, train=True, mutable=True)
        return jax.nn.log_softmax(logits)[:, 0].mean()

    results = in_both_forms(jax.value_and_grad(loss), variables["params"])
    chex.assert_trees_all_close(*results, atol=1e-4, rtol=1e-3)


def test_a_bfloat16_layer():
    class Layer(nn.Module):
        @nn.compact
        def __call__(self, x):
            return dense(x, 4, name="layer").astype(jnp.float32).sum()

    x = jnp.bfloat16(np.random.default_rng(0).normal(size=(2, 3, 16)))
    layer = Layer()
    results = in_both_forms(jax.value_and_grad(layer.apply), layer.init(KEY, x), x)
    chex.assert_trees_all_close(*results, atol=0.05)


def test_autoaugment():
    results = in_both_forms(augment.autoaugment, KEY, noise(64, 16, 16, 3))
    assert np.abs(np.subtract(*results, dtype=int)).max() <= 1


def test_matching():
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(3, 5, 6, 9)).astype(np.float32)
    costs[0, 0, 0, :4] = np.nan
    real = np.arange(6) < np.array([6, 0, 1, 3, 5])[:, None]
    match = jax.vmap(jax.vmap(cheapest_owners), (0, None))
    on_device, on_host = in_both_forms(match, costs, real)
    np.testing.assert_array_equal(on_device, on_host)
    assert ((on_host >= 0).sum(-1) == real.sum(-1)).all()


def test_matching_stays_on_a_gpu_that_has_no_cpu_backend(monkeypatch):
    gpu = SimpleNamespace(platform="gpu", compute_capability="9.0")
    monkeypatch.setattr("gbgm_jax.tasks.detection.assignment.host_device", lambda: gpu)
    with H100.chosen():
        traced = jax.jit(cheapest_owners).trace(np.zeros((2, 7), np.float32), np.ones(2, bool))
    assert "callback" not in str(traced.jaxpr)


@pytest.mark.parametrize("resident_mb", [0, 1])
def test_steps_in_loops_equal_single_steps(folder, resident_mb):
    """A GPU takes several steps in a call, and loops over micro-batches."""
    options = {"train.accumulate": 2, "train.dtype": "float32", "data.resident_mb": resident_mb}
    options |= {"train.steps": 24, "train.ema_decay": 0.9, "model.dropout": 0.2}
    options |= {"augment.alternate_flips": True}
    results, counts = [], []
    for target in (CPU, H100):
        trainer = small_trainer(folder, options, posing_as(target, 2))
        state, metrics = trainer.devices.replicate(trainer.initial_state(0)), []
        for count, arguments in trainer.stepper.calls(0, range(24), lambda done: done == 3):
            state, stacked = trainer.stepper.program(state, *arguments)
            metrics += trainer.stepper.by_step(stacked, count)
            counts.append(count)
        results.append((trainer.devices.unreplicate(state), metrics))
    assert counts == [1] * 24 + [3, 16, 5]
    chex.assert_trees_all_close(*results, atol=1e-4)


def test_tampering_makes_its_examples_with_no_cpu_backend(monkeypatch):
    trainer = offline_trainer("quickstart:tampering", posing_as(H100), {"augment.rotation": 5})
    expected, local_devices = trainer.train_examples.make_at(0, 3, 3), jax.local_devices

    def without_cpu(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return local_devices()

    monkeypatch.setattr(jax, "local_devices", without_cpu)
    chex.assert_trees_all_equal(trainer.train_examples.make_at(0, 3, 3), expected)
