import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax.config import base_config, override
from gbgm_jax.train.optimizers import build_optimizer, build_schedule


def section(**values):
    return override(base_config(), {f"train.{key}": value for key, value in values.items()}).train


@pytest.mark.parametrize(("name", "middle"), [("cosine", 0.5), ("polynomial", 0.5**0.9)])
def test_schedules_warm_up_and_then_decay(name, middle):
    schedule = build_schedule(section(schedule=name, learning_rate=1, warmup_epochs=2), 24, 2)
    rates = [schedule(step) for step in (0, 1, 3, 4, 14, 24)]
    np.testing.assert_allclose(rates, [0.25, 0.5, 1, 1, middle, 0], atol=1e-6)


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_weight_decay_spares_all_but_kernels(name):
    params = {name: jnp.ones((2, 2)) for name in ("kernel", "bias", "scale", "pos_embed")}
    optimizer = build_optimizer(section(optimizer=name, weight_decay=0.5), lambda step: 0.1)
    zeros = jax.tree.map(jnp.zeros_like, params)
    updates, _ = optimizer.update(zeros, optimizer.init(params), params)
    np.testing.assert_allclose(updates.pop("kernel"), -0.05)
    assert not any(update.any() for update in updates.values())
