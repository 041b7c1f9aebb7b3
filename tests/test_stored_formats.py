"""What a release stored must open in every later one. Never regenerate the files in `stored`."""

import json
import shutil

import pytest

from gbgm_jax.cli import main
from gbgm_jax.config import override
from gbgm_jax.files import read_csv
from gbgm_jax.train import train
from gbgm_jax.train.run_folder import FORMAT_VERSION, RunFolder
from tests.helpers import ROOT, snapshot

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize(
    ("option", "model", "loss_when_stored"),
    [
        ("workdir", "v1/run", 2.275875),
        ("weights", "v1/export", 2.275875),
        ("workdir", "v2/run", 2.256525),
    ],
)
def test_a_stored_model_scores_as_it_did(option, model, loss_when_stored, tmp_path):
    before, flag = snapshot(STORED), f"--{option}={STORED / model}"
    assert main(["eval", flag, "--config.data.source=sample", f"--out={tmp_path}"]) == 0
    loss = json.loads((tmp_path / "metrics.json").read_text())["metrics"]["loss"]
    assert loss == pytest.approx(loss_when_stored, abs=1e-5)
    assert snapshot(STORED) == before


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_run_resumes(version, tmp_path, capsys):
    run = RunFolder(shutil.copytree(STORED / version / "run", tmp_path / "run"))
    assert train(run.config(), run.path)["step"] == 8
    assert "resuming at 4" in capsys.readouterr().err
    assert run.record()["format_version"] == FORMAT_VERSION
    assert run.checkpoints.restore()["step"] == 8
    assert run.checkpoints.steps() == [8]


DEEP = STORED / "v1/deep/data"  # 16-bit images with copies, in train/ beside eval/.


@pytest.mark.parametrize(("stored", "loss"), [("v1/deep", 0.499791), ("v3", 0.373014)])
def test_a_run_on_files_keeps_its_split_and_its_pixel_scaling(stored, loss, tmp_path):
    """The loss is the one that the run reached in its own release, and that its export has."""
    run = RunFolder(shutil.copytree(STORED / stored / "run", tmp_path / "run"))
    held_out, config = run.held_out(), override(run.config(), {"data.source": str(DEEP)})
    for _ in range(2):  # The second time, it has today's format.
        assert train(config, run.path)["metrics"]["loss"] == pytest.approx(loss, abs=1e-5)
        assert (run.held_out(), run.record()["format_version"]) == (held_out, FORMAT_VERSION)
        (run.path / "result.json").unlink()
    assert main(["eval", f"--workdir={run.path}"]) == 0
    assert [row[0] for row in read_csv(run.path / "eval/predictions.csv")] == held_out

    for name in held_out:
        (tmp_path / "held" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DEEP / name, tmp_path / "held" / name)
    flags = [f"--config.data.source={tmp_path / 'held'}", f"--out={tmp_path / 'out'}"]
    assert main(["eval", f"--weights={STORED / stored / 'export'}", *flags]) == 0
    scores = json.loads((tmp_path / "out/metrics.json").read_text())["metrics"]
    assert scores["loss"] == pytest.approx(loss, abs=1e-5)


def test_a_version_1_study_keeps_its_runs_and_takes_more_seeds(tmp_path):
    study = shutil.copytree(STORED / "v1/study", tmp_path / "study")
    assert main(["compare", f"--workdir={study}", "--report-only"]) == 0
    assert "and not what other images would give" in (study / "report.html").read_text()
    before, lines = (
        snapshot(study / "runs"),
        (STORED / "v1/study/runs.csv").read_text().splitlines(),
    )
    assert main(["compare", f"--workdir={study}", "--config.study.seeds=2"]) == 0
    assert before.items() < snapshot(study / "runs").items()
    after = (study / "runs.csv").read_text().splitlines()
    assert (after[:3], len(after)) == (lines, 5)
    assert (study / "earlier-report/runs.csv").read_text().splitlines() == lines
    assert "cover both the seeds and the choice of" in (study / "report.html").read_text()


def test_a_version_2_study_reports_on_seeds_and_images_and_its_best_epochs_open(tmp_path):
    study = shutil.copytree(STORED / "v4/study", tmp_path / "study")
    assert main(["compare", f"--workdir={study}", "--report-only"]) == 0
    assert read_csv(study / "pairs.csv")[0][4:6] == ["-0.104861", "0.104861"]
    assert main(["eval", f"--workdir={study / 'runs/none/seed-0'}", f"--out={tmp_path}"]) == 0
    loss = json.loads((tmp_path / "metrics.json").read_text())["metrics"]["loss"]
    assert loss == pytest.approx(2.296676, abs=1e-5)
