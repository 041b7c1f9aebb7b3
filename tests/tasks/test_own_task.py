"""A sixth task is one file and one registration, and every command works on it."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from gbgm_jax import tasks
from gbgm_jax.cli import main
from tests.helpers import ROOT, SMALL, noise

CONFIG = f"--config={ROOT / 'tests/tasks/regression.py'}"


@pytest.fixture(autouse=True)
def unregistered_afterwards():
    yield
    tasks.TASKS.pop("regression", None)


@pytest.fixture
def flags(tmp_path):
    """Each image's value, from 0 to 4, is in its brightness. Guessing the mean is off by 1."""
    values = np.linspace(0, 4, 40)
    for index, (image, value) in enumerate(zip(noise(40, 16, 16, 3), values, strict=True)):
        Image.fromarray(image // 8 + np.uint8(50 * value)).save(tmp_path / f"{index}.png")
    (tmp_path / "values.csv").write_text("".join(f"{i}.png,{v}\n" for i, v in enumerate(values)))
    settings = SMALL | {"data.source": tmp_path / "values.csv", "train.steps": 120}
    settings |= {"train.checkpoint_every": 200, "train.log_every": 60}
    return [CONFIG, *(f"--config.{key}={value}" for key, value in settings.items())]


def test_it_trains_scores_predicts_and_exports(flags, tmp_path, capsys):
    run = tmp_path / "run"
    assert main([*flags, f"--workdir={run}"]) == 0
    trained = json.loads((run / "result.json").read_text())["metrics"]
    assert trained["error"] < 0.5
    assert json.loads((run / "config.json").read_text())["regression"] == {"delta": 2.0}

    assert main(["eval", CONFIG, f"--workdir={run}"]) == 0
    assert json.loads((run / "eval/metrics.json").read_text())["metrics"] == pytest.approx(trained)
    assert len((run / "eval/per_image.csv").read_text().splitlines()) == 1 + trained["count"]

    assert main(["export", CONFIG, f"--workdir={run}"]) == 0
    capsys.readouterr()
    photos = [str(tmp_path / "5.png"), str(tmp_path / "35.png")]
    assert main(["predict", CONFIG, f"--weights={run / 'export'}", *photos]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [float(row["value"]) for row in rows] == pytest.approx([0.5, 3.6], abs=0.7)

    del tasks.TASKS["regression"]
    assert main(["eval", f"--workdir={run}"]) == 1
    assert "pass the --config that registers it" in capsys.readouterr().err


def test_a_study_knows_that_a_lower_error_is_better(flags, tmp_path):
    study = [
        "--config.study.custom={'frozen': {'train.learning_rate': 0}}",
        "--config.study.seeds=3",
    ]
    assert main(["compare", *flags, *study, f"--workdir={tmp_path / 'study'}"]) == 0
    frozen = list(csv.DictReader((tmp_path / "study/report.csv").read_text().splitlines()))[1]
    assert float(frozen["difference"]) > 1 and frozen["verdict"] == "worse"
    assert "error, cm" in (tmp_path / "study/report.md").read_text()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("regression.delta=0", "regression.delta must be positive"),
        ("train.label_smoothing=0.1", "train.label_smoothing does not apply to regression"),
    ],
)
def test_its_options_are_checked_like_ours(flag, message, flags, tmp_path, capsys):
    assert main([*flags, f"--config.{flag}", f"--workdir={tmp_path / 'run'}"]) == 1
    assert message in capsys.readouterr().err
