"""`eval`, `predict` and `export`."""

import csv
import io
import json
import shutil

import numpy as np
import pytest

from gbgm_jax.cli import main
from gbgm_jax.cli.options import evaluator
from gbgm_jax.data.loader import Examples
from gbgm_jax.files import read_csv, write_csv
from gbgm_jax.train import train
from gbgm_jax.train.trained import load_trained
from tests.helpers import small_config, write_classes


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())["metrics"]


def test_eval_repeats_the_runs_result_and_breaks_it_down(finished_run, tmp_path):
    assert main(["eval", f"--workdir={finished_run}", f"--out={tmp_path}"]) == 0
    result = json.loads((finished_run / "result.json").read_text())["metrics"]
    assert metrics(tmp_path) == pytest.approx(result, abs=1e-6)
    rows = table((tmp_path / "predictions.csv").read_text())
    assert all(row["path"].startswith(f"val/{row['label']}/") for row in rows)
    assert sum(row["label"] == row["predicted"] for row in rows) / 37 == result["top1"]
    classes = table((tmp_path / "per_class.csv").read_text())
    assert [(row["class"], row["count"]) for row in classes] == [
        ("a", "13"),
        ("b", "12"),
        ("c", "12"),
    ]
    balanced = sum(float(row["accuracy"]) for row in classes) / 3
    assert balanced == pytest.approx(result["balanced_accuracy"], abs=1e-5)


def test_a_cpu_scores_large_images_a_few_at_a_time(finished_run):
    trained = load_trained(finished_run).with_overrides(
        {"train.batch_size": 4096, "train.devices": 1}
    )
    examples = Examples(100, lambda *_: {"image": np.zeros((512, 512, 3), np.uint8), "label": 0})
    assert evaluator(trained, examples)[0].feed.batch_size == 2


def test_eval_matches_another_folders_classes_by_name(finished_run, folder, tmp_path):
    shutil.copytree(folder / "val/c", tmp_path / "new/c")
    shutil.copytree(folder / "val/c", tmp_path / "new/b")  # Wrong on purpose.
    flags = [f"--config.data.source={tmp_path / 'new'}", f"--out={tmp_path / 'out'}"]
    assert main(["eval", f"--workdir={finished_run}", *flags]) == 0
    confusion = read_csv(tmp_path / "out/confusion.csv")
    assert confusion == [["a", "0", "0", "0"], ["b", "0", "0", "12"], ["c", "0", "0", "12"]]


def test_eval_keeps_to_the_split_that_the_run_drew(tmp_path):
    write_classes(tmp_path / "data", {"a": 10, "b": 10})
    train(small_config(tmp_path / "data"), tmp_path / "run")
    shutil.copy(tmp_path / "data/a/000.png", tmp_path / "data/a/0.png")  # A new draw would differ.
    assert main(["eval", f"--workdir={tmp_path / 'run'}"]) == 0
    held_out = [path for path, split in read_csv(tmp_path / "run/split.csv") if split == "val"]
    assert [row[0] for row in read_csv(tmp_path / "run/eval/predictions.csv")] == held_out
    assert len(held_out) == 4


def test_eval_never_falls_back_on_the_training_images(folder, tmp_path, capsys):
    data = shutil.copytree(folder, tmp_path / "data")
    train(small_config(data), tmp_path / "run")
    flags = ["eval", f"--workdir={tmp_path / 'run'}"]
    assert main([*flags, "--config.data.eval_split=holdout"]) == 1
    shutil.rmtree(data / "val")
    assert main(flags) == 1
    assert "no images that the run did not train on" in capsys.readouterr().err


def test_a_run_and_its_export_predict_the_same_names(finished_run, folder, tmp_path, capsys):
    assert main(["export", f"--workdir={finished_run}", f"--out={tmp_path}"]) == 0
    assert str(folder) not in (tmp_path / "config.json").read_text()
    capsys.readouterr()
    outputs = []
    for model in (f"--workdir={finished_run}", f"--weights={tmp_path}"):
        assert main(["predict", model, str(folder / "val/c"), str(folder / "val/a/000.png")]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert outputs[0].startswith("path,label,probability\n")
    assert [row["label"] for row in table(outputs[0])] == ["c"] * 12 + ["a"]


@pytest.mark.parametrize(("command", "name"), [("export", "config.json"), ("eval", "metrics.json")])
def test_other_files_are_not_replaced(finished_run, tmp_path, capsys, command, name):
    (tmp_path / name).write_text("mine")
    assert main([command, f"--workdir={finished_run}", f"--out={tmp_path}"]) == 1
    assert "was not written by this command" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_a_trained_models_settings_cannot_change(finished_run, capsys):
    assert main(["eval", f"--workdir={finished_run}", "--config.data.image_size=8"]) == 1
    assert "data.image_size is fixed" in capsys.readouterr().err


def test_names_stay_text_in_tables(tmp_path):
    cells = ["=1+1", "@x", "-1", "+a", "'=x", "'plain", 'a,"b"\n']
    write_csv(tmp_path / "table.csv", ["name"], [[cell] for cell in cells])
    written = [row["name"] for row in table((tmp_path / "table.csv").read_text())]
    assert written[:4] == ["'=1+1", "'@x", "-1", "'+a"]
    assert read_csv(tmp_path / "table.csv") == [[cell] for cell in cells]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("model.options.depth=6", "model.options.depth is fixed once a model is trained"),
        ("data.levels=(0,100,0,200)", "data.levels must be one pair, or one for each band"),
    ],
)
def test_eval_names_a_flag_that_cannot_apply(finished_run, tmp_path, capsys, flag, message):
    assert main(["eval", f"--workdir={finished_run}", f"--out={tmp_path}", f"--config.{flag}"]) == 1
    assert message in capsys.readouterr().err
