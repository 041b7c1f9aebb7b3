import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax.config import base_config, from_dict, load_config, override, resolve
from gbgm_jax.files import read_json, write_json
from gbgm_jax.study.methods import method_settings
from gbgm_jax.train import train
from gbgm_jax.train.optimizers import build_optimizer, build_schedule
from gbgm_jax.train.trainer import Trainer
from tests.helpers import SMALL, small_trainer


def section(**values):
    return override(base_config(), {f"train.{key}": value for key, value in values.items()}).train


@pytest.mark.parametrize(("name", "middle"), [("cosine", 0.5), ("polynomial", 0.5**0.9)])
def test_schedules_warm_up_and_then_decay(name, middle):
    schedule = build_schedule(section(schedule=name, learning_rate=1), 24, 4)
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


@pytest.mark.parametrize("name", ["cosine", "polynomial"])
def test_a_schedule_can_end_above_zero(name):
    schedule = build_schedule(section(schedule=name, learning_rate=2, final_rate=0.01), 24, 4)
    assert schedule(24) == pytest.approx(0.02)


def test_momentum_rises_and_the_biases_rate_falls_in_the_warm_up():
    options = section(learning_rate=1, weight_decay=0, warmup_momentum=0.5, warmup_bias_rate=10)
    optimizer = build_optimizer(options, build_schedule(options, 10**6, 4), 4)
    ones = {"kernel": jnp.ones(()), "bias": jnp.ones(())}
    state, velocity = optimizer.init(ones), 0
    steps = zip(
        (0.5, 0.6, 0.7, 0.8, 0.9), (0.25, 0.5, 0.75, 1, 1), (7.75, 5.5, 3.25, 1, 1), strict=True
    )
    for momentum, rate, bias_rate in steps:
        updates, state = optimizer.update(ones, state, ones)
        velocity = momentum * velocity + 1
        assert updates["kernel"] == pytest.approx(-rate * velocity)
        assert updates["bias"] == pytest.approx(-bias_rate * velocity)


def shortened_rtdetr(**train):
    offline = {"data.source": "sample", "model.pretrained": "", "data.image_size": 64}
    flags = {f"train.{key}": value for key, value in {"steps": 32, "devices": 1, **train}.items()}
    return resolve(load_config("coco_rtdetr:r18", offline | flags))


def test_a_recipes_warm_up_and_rate_follow_the_run_and_the_batch():
    settings = shortened_rtdetr(batch_size=4)
    trainer = Trainer(settings)
    assert trainer.warmup == 7
    assert max(map(trainer.schedule, range(32))) == pytest.approx(0.5e-5)
    assert resolve(from_dict(settings.values)).train.learning_rate == pytest.approx(0.5e-5)


def test_a_users_own_warm_up_and_rate_are_used_as_they_are():
    train = shortened_rtdetr(batch_size=4, learning_rate=1e-4, warmup_steps=20).train
    assert (train.learning_rate, train.warmup_of(32, 8), train.warmup_of(10, 8)) == (1e-4, 20, 10)


def test_a_study_scales_the_rate_once():
    flags = {"data.source": "sample", "train.batch_size": 32, "study.methods": "none,gbgm"}
    for own, expected in (({}, 0.025), ({"train.learning_rate": 0.3}, 0.3)):
        methods = method_settings(resolve(load_config("cifar10_resnet", flags | own)))
        assert [one.train.learning_rate for one in methods.values()] == [expected] * 2


def test_a_run_says_its_rate_and_keeps_a_warm_up_that_had_no_limit(folder, tmp_path, capsys):
    config = from_dict({**SMALL, "data.source": str(folder), "train.warmup_steps": 100})
    train(config, tmp_path)
    assert "10 steps at a rate of 0.05 after 2 of warm-up" in capsys.readouterr().err

    stored = read_json(tmp_path / "config.json")
    del stored["train"]["most_warmup"]  # As an earlier release wrote it.
    write_json(tmp_path / "config.json", stored)
    (tmp_path / "result.json").unlink()
    train(config, tmp_path)
    assert "after 100 of warm-up" in capsys.readouterr().err


@pytest.mark.parametrize(("steps", "moved"), [(10**5, 0.03), (200, 0.05), (10, 0.1)])
def test_a_slow_norm_momentum_is_raised_for_a_short_run(folder, steps, moved):
    def first_means(overrides):
        trainer = small_trainer(folder, {"train.steps": steps, **overrides})
        state = trainer.devices.replicate(trainer.initial_state(0))
        state, _ = trainer.stepper.program(state, *next(trainer.feed.shuffled(0, range(1))))
        return np.asarray(state.variables["batch_stats"]["backbone"]["first"]["bn"]["mean"])

    usual, slow = first_means({}), first_means({"model.norm_momentum": 0.03})
    np.testing.assert_allclose(slow, usual * moved / 0.1, rtol=1e-4)
