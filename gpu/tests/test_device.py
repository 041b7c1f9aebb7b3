"""What only a real device can show. They run on JAX's default one, so a CPU can rehearse them."""

import signal

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax import masks
from gbgm_jax.config import load_config
from gbgm_jax.errors import Interrupted
from gbgm_jax.models.layers.attention import attend
from gbgm_jax.target import Target, host_device
from gbgm_jax.train import train
from gbgm_jax.train.logs import Logs
from gbgm_jax.train.metrics import read_rows
from gpu.recipes import SMALL_RECIPES

STEPS = 48
SHORT = {
    "train.steps": STEPS,
    "train.batch_size": 16,
    "train.devices": 1,
    "train.warmup_steps": 4,
    "train.log_every": 1,
    "train.eval_every_epochs": 0,
    "data.train_limit": 256,
    "data.eval_limit": 32,
}


def short_config(recipe, settings):
    spec, overrides = SMALL_RECIPES[recipe]
    return load_config(spec, overrides | SHORT | settings)


def losses_in(workdir):
    return np.array([row["train/loss"] for row in read_rows(workdir)])


@pytest.mark.parametrize("recipe", SMALL_RECIPES)
def test_a_task_learns_alike_in_bfloat16_and_float32(recipe, tmp_path):
    curves = []
    for dtype in ("float32", "bfloat16"):
        result = train(short_config(recipe, {"train.dtype": dtype}), tmp_path / dtype)
        chex.assert_tree_all_finite(result["metrics"])
        curves.append(losses_in(tmp_path / dtype))
    starts, ends = [curve[:4].mean() for curve in curves], [curve[-8:].mean() for curve in curves]
    print(f"{recipe}, in float32 and bfloat16: from {starts} to {ends}")
    assert max(ends) < 0.9 * min(starts)
    assert starts[1] == pytest.approx(starts[0], rel=0.05)
    assert ends[1] == pytest.approx(ends[0], rel=0.15)


@pytest.mark.parametrize("tokens", [197, 65, 49, 64])
def test_attention_and_its_gradients_match_float32(tokens):
    parts = jax.random.normal(jax.random.key(0), (3, 2, tokens, 4, 64), jnp.bfloat16)

    @jax.jit
    def results(parts):
        value, pull_back = jax.vjp(attend, *parts)
        return jax.tree.map(jnp.float32, (value, pull_back(parts[0])))

    with jax.default_matmul_precision("highest"):
        expected = results(parts.astype(jnp.float32))
    chex.assert_trees_all_close(results(parts), expected, atol=0.05, rtol=0.05)


@pytest.mark.parametrize("side", [32, 224])
def test_gbgm_hides_the_same_blocks_as_on_a_cpu(side):
    images = np.random.default_rng(0).integers(0, 256, (8, side, side, 3), np.uint8)
    with jax.default_device(host_device()), Target("cpu").chosen():
        expected = masks.gbgm(jax.random.key(0), images)
    np.testing.assert_array_equal(masks.gbgm(jax.random.key(0), images), expected)


def test_a_stopped_run_resumes(tmp_path, monkeypatch):
    # A low rate, so that the order in which a GPU adds does not grow into a difference.
    settings = {"train.dtype": "float32", "train.learning_rate": 0.003, "train.log_every": 8}
    config, write = short_config("classification", settings), Logs.write
    whole = train(config, tmp_path / "whole")

    def stopping(self, step, values):
        write(self, step, values)
        if step == 16:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Logs, "write", stopping)
        train(config, tmp_path / "resumed")
    resumed = train(config, tmp_path / "resumed")
    assert resumed["metrics"]["loss"] == pytest.approx(whole["metrics"]["loss"], rel=0.01)
    last_losses = [losses_in(tmp_path / name)[-3:] for name in ("whole", "resumed")]
    np.testing.assert_allclose(*last_losses, rtol=0.01)
