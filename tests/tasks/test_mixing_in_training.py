"""Mixing, and the user's own functions, in the trainer and in studies."""

import json
import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from gbgm_jax.analysis.preview import preview_batch
from gbgm_jax.cli import main
from gbgm_jax.config import resolve
from gbgm_jax.errors import InputError
from gbgm_jax.study.methods import method_settings
from gbgm_jax.train import train
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.step import training_inputs
from tests.helpers import KEY, ROOT, log_rows, saved_state, small_config, small_trainer
from tests.train.test_loop import crash_before_saving

HERE = "tests.tasks.test_mixing_in_training"
ROWS = np.arange(8)


def halves(key, images, labels, *, at=8):
    """A user's mixing function."""
    shown = jnp.concatenate([images[:, :at], jnp.roll(images, 1, 0)[:, at:]], 1)
    return shown, (at * labels + (16 - at) * jnp.roll(labels, 1, 0)) / 16


def top_rows(key, image, *, rows=(0, 4)):
    """A user's mask."""
    return jnp.ones(image.shape[:2], bool).at[slice(*rows)].set(False)


MIXED = {
    "cutmix+gbgm": {"mix.name": "cutmix", "mask.prob": 1.0},
    "own": {"mix.name": f"{HERE}:halves", "mix.prob": 0.5, "mask.name": "none"},
    "through a mask": {
        "mask.name": "cutout",
        "mask.fill": "image",
        "augment.policy": "randaugment",
    },
}


@pytest.mark.parametrize("name", MIXED)
def test_a_step_on_four_devices_equals_one_on_a_single_device(folder, name):
    states = []
    for devices in (1, 4):
        trainer = small_trainer(folder, MIXED[name] | {"train.devices": devices})
        (_, arguments), state = next(trainer.stepper.calls(0, range(1))), trainer.initial_state(0)
        state, _ = trainer.stepper.program(trainer.devices.replicate(state), *arguments)
        states.append(trainer.devices.unreplicate(state).variables)
    chex.assert_trees_all_close(*states, atol=1e-5)


def inputs_of(folder, overrides):
    """The inputs for eight flat images, each of a level that tells its class."""
    task = small_trainer(folder, overrides).task
    images = np.broadcast_to(np.uint8(100 * (ROWS % 3))[:, None, None, None], (8, 16, 16, 3))
    batch = {"image": images, "label": np.int32(ROWS % 3)}
    return task, jax.jit(training_inputs, static_argnums=0)(task, 0, 0, batch, ROWS, 1.0)


@pytest.mark.parametrize(
    "overrides",
    [
        {"mix.name": "cutmix", "mask.name": "none"},
        {"mix.name": f"{HERE}:halves", "mix.options.at": "4", "mask.name": "none"},
        {"mask.name": "gridmask", "mask.fill": "image"},
        {"mask.name": f"{HERE}:top_rows", "mask.fill": "image", "mask.prob": 1.0},
    ],
)
def test_the_loss_is_on_the_shares_that_the_network_sees(folder, overrides):
    task, inputs = inputs_of(folder, overrides)
    classes = np.asarray(task.normalisation.undo(inputs["image"]))[..., 0] // 100
    shares = np.asarray(jax.nn.one_hot(classes, 3).mean((1, 2)))
    assert shares.max(1).min() < 1
    variables = task.initial_variables(KEY)
    logits = task.apply_to_masked(variables, inputs, KEY)[0]
    expected = optax.softmax_cross_entropy(logits, shares).sum()
    np.testing.assert_allclose(task.loss(variables, inputs, KEY).total, expected, rtol=1e-5)


def test_accumulation_changes_no_partner_and_a_resume_is_exact(folder, tmp_path):
    options = {"mix.name": "mixup_or_cutmix", "train.accumulate": 2}
    chex.assert_trees_all_equal(
        inputs_of(folder, options)[1], inputs_of(folder, options | {"train.accumulate": 1})[1]
    )
    config = small_config(folder, options)
    train(config, tmp_path / "whole")
    crash_before_saving(8, config, tmp_path / "resumed")
    train(config, tmp_path / "resumed")
    chex.assert_trees_all_equal(saved_state(tmp_path / "whole"), saved_state(tmp_path / "resumed"))


def test_a_users_mask_has_gbgms_probability_and_options_of_its_own(folder, tmp_path):
    options = {"mask.name": f"{HERE}:top_rows", "mask.options.rows": "(2,10)", "train.steps": 40}
    for _ in range(2):  # The stored options are the same ones.
        train(small_config(folder, options), tmp_path)
    removed = np.mean([row["train/masked_fraction"] for row in log_rows(tmp_path)])
    assert removed == pytest.approx(0.5 * 8 / 16, abs=0.04)
    with pytest.raises(InputError, match="unexpected keyword argument 'rowz'"):
        small_trainer(folder, {"mask.name": f"{HERE}:top_rows", "mask.options.rowz": 1})
    with pytest.raises(InputError, match=r"mask\.options has no effect"):
        train(small_config(folder, {"mask.options.ratio": 0.2}), tmp_path / "other")


def test_a_stored_run_keeps_the_probability_that_its_own_mask_had(tmp_path):
    run = shutil.copytree(ROOT / "tests/stored/v1/run", tmp_path / "run")
    stored = json.loads((run / "config.json").read_text())
    stored["mask"] |= {"name": f"{HERE}:top_rows", "prob": 1.0}
    (run / "config.json").write_text(json.dumps(stored))
    config = RunFolder(run).config()
    config.mask.prob = None
    train(config, run)
    assert RunFolder(run).config().mask.prob == 1


def methods_of(folder, names, **more):
    config = small_config(folder, {"study.methods": names, **more})
    return method_settings(resolve(config))


def test_methods_combine(folder):
    names = f"none,cutmix+gbgm,gbgm+fill_image+randaugment,{HERE}:halves+{HERE}:top_rows"
    found = [
        (m.augment.policy, m.mix.name, m.mask.name, m.mask.fill, m.mask.prob)
        for m in methods_of(folder, names).values()
    ]
    assert found == [
        ("none", "none", "none", "mean", None),
        ("none", "cutmix", "gbgm", "mean", 0.5),
        ("randaugment", "none", "gbgm", "image", 0.5),
        ("none", f"{HERE}:halves", f"{HERE}:top_rows", "mean", 0.5),
    ]
    assert {"cutmix", "trivialaugment"} <= methods_of(folder, "").keys()
    assert "cutmix" not in methods_of(folder, "", **{"mix.name": "cutmix"})


@pytest.mark.parametrize(
    ("names", "more", "cause"),
    [
        ("none,cutmix+mixup", {}, r"both set mix\.name"),
        ("none,cutmix+gbmg", {}, "unknown method 'gbmg'"),
        ("none,fill_image", {}, r"mask\.fill has no effect"),
        ("none,cutmix", {"task": "detection"}, r"mix\.name does not apply to detection"),
        ("none,gbgm+fill_image", {"task": "segmentation"}, "labels cannot be mixed"),
    ],
)
def test_a_method_without_a_meaning_is_refused(folder, names, more, cause):
    with pytest.raises(InputError, match=cause):
        methods_of(folder, names, **more)


@pytest.mark.parametrize("task", ["reconstruction", "segmentation", "detection", "tampering"])
def test_other_tasks_refuse_mixing(task, tmp_path, capsys):
    flags = [f"--config=quickstart:{task}", f"--workdir={tmp_path}", "--config.mix.name=mixup"]
    assert main(flags) == 1
    assert capsys.readouterr().err == f"error: mix.name does not apply to {task}\n"


def test_preview_draws_them(folder, tmp_path, monkeypatch):
    tables = []
    monkeypatch.setattr(
        "gbgm_jax.analysis.preview.picture_table", lambda rows, _: tables.append(rows)
    )
    config = small_config(folder, {"mix.name": "cutmix"})
    preview_batch(config, 4, ["mixup", "trivialaugment+cutout", "gbgm+fill_image"])
    (rows,) = tables
    drawn = {title.split("\n")[0]: pictures for title, pictures in rows.items()}
    for name in ("mixup", "trivialaugment+cutout", "gbgm+fill_image"):
        assert np.shape(drawn[name]) == (4, 16, 16, 3)
        assert not np.array_equal(drawn[name], drawn["image"])
