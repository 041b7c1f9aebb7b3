import json
import os
import shutil
from signal import SIGTERM, raise_signal

import chex
import jax
import numpy as np
import pytest

from gbgm_jax.data import Dataset
from gbgm_jax.data.sources import ArraySource
from gbgm_jax.errors import InputError, Interrupted
from gbgm_jax.train import train
from gbgm_jax.train.checkpoints import Checkpoints
from gbgm_jax.train.loop import Loop
from gbgm_jax.train.run_folder import RunFolder
from tests.helpers import (
    log_rows,
    noise,
    saved_state,
    small_config,
    small_trainer,
    snapshot,
    write_classes,
)

RICH = {"train.ema_decay": 0.9, "model.dropout": 0.2, "train.optimizer": "adamw"}


def crash_before_saving(step, config, workdir):
    save = Checkpoints.save

    def failing(self, at, state):
        if at == step:
            raise SystemExit
        save(self, at, state)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkpoints, "save", failing)
        train(config, workdir)


@pytest.fixture(scope="module")
def whole(folder, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    train(small_config(folder, RICH), workdir)
    return workdir


@pytest.fixture(scope="module")
def crashed_once(folder, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("crashed")
    crash_before_saving(8, small_config(folder, RICH), workdir)
    return workdir


@pytest.fixture
def crashed(crashed_once, tmp_path):
    """Saved at step 4, with log rows up to step 8."""
    return shutil.copytree(crashed_once, tmp_path / "run")


def test_a_run_learns_and_records_itself(finished_run):
    result = json.loads((finished_run / "result.json").read_text())
    assert (result["step"], result["metrics"]["count"]) == (40, 37)
    assert result["metrics"]["top1"] > 0.9
    rows = log_rows(finished_run)
    assert rows[-1]["eval/top1"] == result["metrics"]["top1"]
    # Two of sixteen blocks, on half of the images.
    assert np.mean([row["train/masked_fraction"] for row in rows]) == pytest.approx(1 / 16, rel=0.2)
    run = RunFolder(finished_run)
    assert run.record()["versions"]["jax"] == jax.__version__
    assert run.config().mask.prob == 0.5
    (events,) = finished_run.glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"train/masked_fraction") == 40


def test_a_resume_is_exact(folder, whole, crashed):
    with (crashed / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9, "train/lo')
    train(small_config(folder, RICH), crashed)
    chex.assert_trees_all_equal(saved_state(crashed), saved_state(whole))
    losses = [[(r["step"], r["train/loss"]) for r in log_rows(run)] for run in (crashed, whole)]
    assert losses[0] == losses[1]


@pytest.mark.parametrize("damage", ["unfinished", "uncommitted", "empty", "truncated"])
def test_a_half_written_checkpoint_is_passed_over(folder, whole, crashed, damage):
    good = crashed / "checkpoints" / "4"
    if damage == "empty":
        good.with_name("8").mkdir()
    else:
        name = "8.orbax-checkpoint-tmp" if damage == "unfinished" else "8"
        for file in shutil.copytree(good, good.with_name(name)).rglob("d/*"):
            file.write_bytes(file.read_bytes()[:40])
        if damage == "uncommitted":
            (good.with_name(name) / "commit_success.txt").unlink()
    train(small_config(folder, RICH), crashed)
    chex.assert_trees_all_equal(saved_state(crashed), saved_state(whole))
    assert sorted(path.name for path in good.parent.iterdir()) == ["10"]


def test_checkpoints_need_no_folder_to_be_renamed(folder, whole, tmp_path, monkeypatch):
    """As on a mounted bucket."""

    def for_files_only(rename):
        def checked(source, target, **options):
            assert not os.path.isdir(source)
            rename(source, target, **options)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, for_files_only(getattr(os, name)))
    train(small_config(folder, RICH), tmp_path)
    chex.assert_trees_all_equal(saved_state(tmp_path), saved_state(whole))


def test_a_resume_is_exact_with_several_steps_in_a_call(folder, tmp_path):
    config = small_config(folder, {"train.steps_per_call": 3, "train.log_every": 5})
    train(config, tmp_path / "whole")
    crash_before_saving(8, config, tmp_path / "crashed")
    train(config, tmp_path / "crashed")
    chex.assert_trees_all_equal(*(saved_state(tmp_path / name) for name in ("whole", "crashed")))
    assert [row["step"] for row in log_rows(tmp_path / "crashed")] == [5, 10]


def test_a_run_whose_checkpoints_are_all_damaged_is_not_restarted(folder, crashed):
    for file in (crashed / "checkpoints").rglob("d/*"):
        file.write_bytes(b"")
    with pytest.raises(InputError, match=r"no checkpoint .* can be read"):
        train(small_config(folder, RICH), crashed)


@pytest.mark.parametrize("change", [{"mask.name": "cutout"}, {"train.steps": 20}, {"seed": 1}])
def test_another_config_cannot_resume(folder, crashed, change):
    before = snapshot(crashed)
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        train(small_config(folder, RICH | change), crashed)
    assert snapshot(crashed) == before


def test_data_may_move_but_not_change(folder, whole, crashed, tmp_path):
    moved = shutil.copytree(folder, tmp_path / "moved")
    (moved / "train/a/000.png").rename(moved / "train/b/new.png")
    with pytest.raises(InputError, match="the training images, training labels of"):
        train(small_config(moved, RICH), crashed)
    (moved / "train/b/new.png").rename(moved / "train/a/000.png")
    train(small_config(moved, RICH), crashed)
    chex.assert_trees_all_equal(saved_state(crashed), saved_state(whole))


def test_a_checkpoint_from_four_devices_resumes_on_one_and_two(folder, tmp_path):
    crash_before_saving(8, small_config(folder, {"train.devices": 4}), tmp_path / "1")
    shutil.copytree(tmp_path / "1", tmp_path / "2")
    for devices in (1, 2, 4):
        train(small_config(folder, {"train.devices": devices}), tmp_path / str(devices))
    chex.assert_trees_all_close(*(saved_state(tmp_path / name) for name in "124"), atol=1e-5)


def test_a_signal_during_the_last_scoring_is_not_swallowed(folder, whole, tmp_path):
    evaluate = Loop.evaluate
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted, match="step 10"):
        patch.setattr(Loop, "evaluate", lambda *a: raise_signal(SIGTERM) or evaluate(*a))
        train(small_config(folder, RICH), tmp_path)
    assert train(small_config(folder, RICH), tmp_path) == RunFolder(whole).result()


def test_a_finished_run_is_left_alone(folder, whole):
    before = snapshot(whole)
    assert train(small_config(folder, RICH), whole)["step"] == 10
    assert snapshot(whole) == before


def test_a_run_that_diverges_keeps_its_last_good_checkpoint(folder, tmp_path):
    options = {"train.learning_rate": 1e6, "train.weight_decay": 1e3, "train.checkpoint_every": 1}
    with pytest.raises(InputError, match="diverged"):
        train(small_config(folder, options), tmp_path)
    chex.assert_tree_all_finite(saved_state(tmp_path))
    assert saved_state(tmp_path)["step"] >= 1
    assert not (tmp_path / "result.json").exists()


def test_two_classes_and_a_warm_up_longer_than_the_run(tmp_path):
    write_classes(tmp_path / "data", {"a": 3, "b": 3})
    result = train(small_config(tmp_path / "data", {"train.warmup_epochs": 99}), tmp_path / "run")
    assert "top1" in result["metrics"]
    assert "top5" not in result["metrics"]


def test_evaluation_counts_each_example_once(folder):
    results = []
    for batch_size, devices in ((8, 1), (64, 1), (8, 4), (64, 4)):
        trainer = small_trainer(folder, {"train.batch_size": batch_size, "train.devices": devices})
        results.append(
            trainer.evaluator(trainer.devices.replicate(trainer.initial_state(0).scored))
        )
    assert results[0]["label"].tolist() == [0] * 13 + [1] * 12 + [2] * 12
    chex.assert_trees_all_close(*results, atol=1e-6)


@pytest.mark.parametrize("label", [-1, 255])
def test_a_label_outside_the_classes_is_an_error(folder, label):
    source = ArraySource("train", noise(1, 16, 16, 3), np.array([label]))
    examples, _ = small_trainer(folder).task.examples(Dataset(source, source, "abc"))
    with pytest.raises(InputError, match=f"train/0 has the label {label}"):
        examples.make(0, None)
