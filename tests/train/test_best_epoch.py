import json

import chex
import pytest

from gbgm_jax.cli import main
from gbgm_jax.config import resolve
from gbgm_jax.files import read_csv
from gbgm_jax.train import train
from gbgm_jax.train.run_folder import RunFolder
from tests.helpers import log_rows, small_config, write_classes
from tests.train.test_loop import crash_before_saving

BEST = {"train.keep_best": True, "train.steps": 14, "model.name": "two_layers"}


def test_the_best_epoch_is_chosen_on_other_images_and_survives_a_crash(folder, tmp_path):
    config, run = (
        small_config(folder, BEST | {"train.eval_every_epochs": 1}),
        RunFolder(tmp_path / "whole"),
    )
    result = train(config, run.path)
    rows = [row for row in log_rows(run.path) if "choice/top1" in row]
    best = max(rows, key=lambda row: row["choice/top1"])
    assert result["best_step"] == best["step"] < result["step"]
    assert result["metrics"]["loss"] == best["eval/loss"] != result["last_metrics"]["loss"]
    splits = read_csv(run.path / "split.csv")
    assert {(path.split("/")[0], split) for path, split in splits} == {
        ("train", "train"),
        ("train", "choice"),
    }
    assert main(["eval", f"--workdir={run.path}"]) == 0
    scored = json.loads((run.path / "eval/metrics.json").read_text())
    assert scored["step"] == best["step"]
    assert scored["metrics"]["loss"] == pytest.approx(best["eval/loss"])

    crash_before_saving(8, config, tmp_path / "resumed")
    assert train(config, tmp_path / "resumed") == result
    chex.assert_trees_all_equal(RunFolder(tmp_path / "resumed").best.restore(), run.best.restore())


def test_a_spare_val_split_chooses(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        write_classes(tmp_path / split, {"a": 3 + seed, "b": 3}, seed=seed)
    config = small_config(tmp_path, BEST | {"data.eval_split": "test"})
    dataset = resolve(config).open_dataset()
    assert list(map(len, (dataset.train, dataset.choice, dataset.eval))) == [6, 7, 8]


def test_a_finished_run_keeps_its_weights_once_and_its_results_by_image(finished_run):
    run = RunFolder(finished_run)
    assert [path.name for path in (run.path / "checkpoints").iterdir()] == ["40"]
    assert run.checkpoints.restore().keys() == {"step", "seed", "variables"}
    results = run.per_image()
    right = results["top_classes"][:, 0] == results["label"]
    assert (len(right), right.mean()) == (37, run.result()["metrics"]["top1"])
