"""What a release stored must open in every later one. Never regenerate the files in `stored`."""

import json
import shutil

import pytest

from gbgm_jax.cli import main
from gbgm_jax.train import train
from gbgm_jax.train.run_folder import RunFolder
from tests.helpers import ROOT, snapshot

STORED = ROOT / "tests/stored/v1"
LOSS_WHEN_STORED = 2.275875


@pytest.mark.parametrize(
    "model",
    [f"--workdir={STORED / 'run'}", f"--weights={STORED / 'export'}"],
    ids=["run", "export"],
)
def test_version_1_scores_as_it_did(model, tmp_path):
    assert main(["eval", model, "--config.data.source=sample", f"--out={tmp_path}"]) == 0
    loss = json.loads((tmp_path / "metrics.json").read_text())["metrics"]["loss"]
    assert loss == pytest.approx(LOSS_WHEN_STORED, abs=1e-5)


def test_a_version_1_run_resumes(tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    assert train(RunFolder(run).config(), run)["step"] == 8
    assert "resuming at 4" in capsys.readouterr().err


def test_a_version_1_study_keeps_its_runs_and_takes_more_seeds(tmp_path):
    study = shutil.copytree(STORED / "study", tmp_path / "study")
    before, lines = snapshot(study / "runs"), (study / "runs.csv").read_text().splitlines()
    assert main(["compare", f"--workdir={study}", "--config.study.seeds=2"]) == 0
    assert before.items() < snapshot(study / "runs").items()
    after = (study / "runs.csv").read_text().splitlines()
    assert (after[:3], len(after)) == (lines, 5)
