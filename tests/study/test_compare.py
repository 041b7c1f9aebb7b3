import csv
import signal

import jax
import pytest

from gbgm_jax.cli import main
from gbgm_jax.config import resolve
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from gbgm_jax.study.methods import method_settings
from tests.helpers import small_config, small_flags, snapshot, start
from tests.train.test_faults import finish, wait_for_step

STUDY = {"study.methods": "none,gbgm", "study.seeds": 3, "train.steps": 4}


def rows(path, *columns):
    with path.open(newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_the_default_methods_start_from_no_masking(folder):
    options = {"mask.prob": 0.9, "mask.gbgm.ratio": 0.3, "model.maskanynet.enabled": True}
    config = small_config(folder, options)
    methods = method_settings(resolve(config))
    settings = {
        n: (c.mask.name, c.mask.prob, c.model.maskanynet.enabled) for n, c in methods.items()
    }
    assert settings == {
        "none": ("none", None, False),
        "gbgm": ("gbgm", 0.9, False),
        "random_blocks": ("random_blocks", 0.9, False),
        "cutout": ("cutout", 1.0, False),
        "cutmix": ("none", None, False),
        "trivialaugment": ("none", None, False),
        "maskanynet": ("none", None, True),
    }
    assert methods["cutmix"].mix.name == "cutmix"
    assert methods["trivialaugment"].augment.policy == "trivialaugment"
    assert methods["random_blocks"].mask.arguments("random_blocks")["ratio"] == 0.3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"study.methods": "none,gbmg"}, "unknown method 'gbmg'"),
        ({"study.methods": "gbgm"}, "needs a baseline"),
        ({"study.custom": {"x": {"mask.name": "gbgm", "mask.gbgm.ratio": 9}}}, "method x: ratio"),
        ({"study.custom": {"x": {"seed": 1}}}, "all methods must share"),
        ({"study.custom": {"gbgm": {}}}, "cannot be named 'gbgm'"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(folder, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(small_config(folder, options), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_study_compiles_once_per_method_and_takes_more_seeds(folder, tmp_path, caplog):
    never_masks = {"twin": {"mask.name": "cutout", "mask.prob": 0.0}}
    custom = {"study.custom": never_masks, "study.methods": "none,twin,gbgm_jax.masks:cutout"}
    with jax.log_compiles():
        summary = compare(small_config(folder, STUDY | custom), tmp_path)
    compiled = [line for line in caplog.messages if line.startswith("Compiling")]
    assert sum("uint8[1,8,16,16,3]" in line for line in compiled) == 3 * 3  # Train, score, degrade.
    _, twin, cutout = summary.findings
    assert (twin.difference.mean, twin.verdict) == (0, "no detectable difference")
    assert cutout.mean("masked_fraction") > 0.1 > twin.mean("masked_fraction")

    before = snapshot(tmp_path / "runs")
    assert main(["compare", f"--workdir={tmp_path}", "--config.study.seeds=4"]) == 0
    assert before.items() < snapshot(tmp_path / "runs").items()
    assert rows(tmp_path / "report.csv", "runs") == [("4",)] * 3
    with pytest.raises(InputError, match="steps was 4"):
        compare(small_config(folder, STUDY | {"train.steps": 5}), tmp_path)


def test_slurm_shards_share_the_runs(folder, tmp_path, monkeypatch):
    flags = ["compare", *small_flags(folder, tmp_path, STUDY | {"model.name": "two_layers"})]
    for name, value in {"MIN": 1, "MAX": 2, "COUNT": 2, "ID": 2}.items():
        monkeypatch.setenv(f"SLURM_ARRAY_TASK_{name}", str(value))
    assert main(flags) == main([*flags, "--shard=0/2", "--report-only"]) == 0
    assert rows(tmp_path / "report.csv", "runs", "verdict") == [
        ("0", "baseline"),
        ("3", "too few runs to say"),
    ]
    assert "3 of 6 runs have not finished" in (tmp_path / "report.md").read_text()
    assert main([*flags, "--shard=0/2"]) == 0
    assert rows(tmp_path / "report.csv", "runs") == [("3",), ("3",)]


def test_a_failed_run_stays_visible(folder, tmp_path):
    custom = {"wild": {"train.learning_rate": 1e12, "train.weight_decay": 1e6}}
    options = {"study.custom": custom, "study.methods": "wild,none", "model.name": "two_layers"}
    assert main(["compare", *small_flags(folder, tmp_path, STUDY | options)]) == 1
    assert rows(tmp_path / "report.csv", "runs", "verdict")[0] == ("0", "baseline; 3 failed")
    assert rows(tmp_path / "report.csv", "runs")[1] == ("3",)
    for name in ("report.md", "report.tex"):
        assert "wild, seed 2: training diverged" in (tmp_path / name).read_text()


def test_running_out_of_memory_while_estimating_fails_only_that_run(folder, tmp_path, monkeypatch):
    failures = [jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: out of memory")]

    def estimate(trainer):
        if failures:
            raise failures.pop()
        return 1.0

    monkeypatch.setattr("gbgm_jax.study.training._estimate", estimate)
    first, second = compare(small_config(folder, STUDY | {"study.seeds": 1}), tmp_path).outcomes
    assert "RESOURCE_EXHAUSTED" in first.failure
    assert second.score is not None


def test_a_study_killed_half_way_ends_the_same(folder, tmp_path):
    options = STUDY | {"train.steps": 12, "data.image_size": 8, "study.seeds": 2}
    options["study.robustness"] = False
    with start("compare", *small_flags(folder, tmp_path / "killed", options)) as process:
        wait_for_step(process, tmp_path / "killed/runs/gbgm/seed-1", 6)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    results = []
    for name in ("killed", "whole"):
        finish(start("compare", *small_flags(folder, tmp_path / name, options)))
        verdicts = rows(tmp_path / name / "report.csv", "mean", "low", "high", "verdict")
        results.append((verdicts, rows(tmp_path / name / "runs.csv", "score", "masked_fraction")))
    assert results[0] == results[1]
