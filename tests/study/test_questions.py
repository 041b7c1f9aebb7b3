"""Other scores, groups, a precision and sweeps, in whole studies."""

import json

import pytest

from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from gbgm_jax.train.run_folder import RunFolder
from tests.helpers import small_config, small_flags, snapshot
from tests.study.test_compare import rows

STUDY = {
    "study.methods": "none,gbgm",
    "study.seeds": 2,
    "study.robustness": False,
    "train.steps": 4,
    "model.name": "two_layers",
}
SWEEP = {
    "study.sweep": {"mask.gbgm.ratio": [0.1, 0.6]},
    "study.metric": "loss",
    "study.methods": "none,gbgm,random_blocks",
    "study.seeds": 1,
    "study.sweep_seeds": 1,
}


def test_the_score_can_be_chosen_after_the_runs(folder, tmp_path, capsys):
    summary = compare(small_config(folder, STUDY), tmp_path)
    again, run = ["compare", f"--workdir={tmp_path}"], tmp_path / "runs/gbgm/seed-1"
    for metric, name in (("loss", "loss"), ("balanced", "balanced_accuracy")):
        assert main([*again, "--report-only", f"--config.study.metric={metric}"]) == 0
        score = float(rows(tmp_path / "runs.csv", "score")[-1][0])
        assert score == pytest.approx(summary.outcomes[-1].scores[name], abs=1e-6)
    occlusion, weights = "--config.study.metric=top1_occlusion", snapshot(run / "checkpoints")
    assert main([*again, "--report-only", occlusion]) == 1
    assert "without --report-only they are scored again" in capsys.readouterr().err
    assert main([*again, occlusion]) == 0
    assert snapshot(run / "checkpoints") == weights
    assert "is favoured by that test" in (tmp_path / "report.md").read_text()

    assert main(["eval", f"--workdir={run}", "--robustness", "--config.train.batch_size=12"]) == 0
    scores = json.loads((run / "eval/metrics.json").read_text())["metrics"]
    in_the_study = float(rows(tmp_path / "runs.csv", "score")[-1][0])
    assert scores["top1_occlusion"] == pytest.approx(in_the_study, abs=1e-6)


def test_a_tables_groups_are_resampled_whole(folder, tmp_path):
    lines = ["path,label,split,group"]
    for place, path in enumerate(sorted(folder.glob("*/*/*"))):
        split = path.parts[-3]
        lines.append(f"{path},{path.parent.name},{split},{split}{place % 4}")
    (tmp_path / "table.csv").write_text("\n".join(lines))
    summary = compare(small_config(tmp_path / "table.csv", STUDY), tmp_path / "study")
    assert "37 images, drawn as 4 whole groups" in " ".join(summary.notes)


def test_a_precision_adds_seeds_and_a_second_command_adds_none(folder, tmp_path):
    options = {"study.precision": 90.0, "study.seeds": 3}
    summary = compare(small_config(folder, STUDY | options), tmp_path)
    assert (summary.seeds, len(summary.outcomes)) == (5, 10)
    before = snapshot(tmp_path / "runs")
    for more in ([], ["--report-only"]):
        assert main(["compare", f"--workdir={tmp_path}", *more]) == 0
        assert "A precision of 90 points was reached" in (tmp_path / "report.md").read_text()
    assert snapshot(tmp_path / "runs") == before
    too_few = ["--report-only", "--config.study.max_seeds=2"]
    assert main(["compare", f"--workdir={tmp_path}", *too_few]) == 1


def test_a_sweep_chooses_on_training_images_and_confirms_on_fresh_seeds(folder, tmp_path):
    flags = ["compare", *small_flags(folder, tmp_path, STUDY | SWEEP)]
    assert main([*flags, "--shard=0/2"]) == 0
    assert not (tmp_path / "runs").exists()
    assert main(flags) == 0
    losses = dict(rows(tmp_path / "sweep/report.csv", "method", "mean"))
    best = min((0.1, 0.6), key=lambda value: float(losses[f"gbgm@{value}"]))
    assert losses["gbgm@0.1"] != losses["gbgm@0.6"]
    assert RunFolder(tmp_path / "runs/gbgm/seed-0").config().mask.gbgm.ratio == best
    assert set(rows(tmp_path / "sweep/runs.csv", "seed")) == {("1000",)}
    control = RunFolder(tmp_path / "runs/random_blocks/seed-0").config()
    assert (control.mask.random_blocks.ratio, len(losses)) == (best, 3)
    chosen_on = RunFolder(tmp_path / "sweep/runs/none/seed-1000").held_out()
    assert {name.partition("/")[0] for name in chosen_on} == {"train"}

    before = snapshot(tmp_path / "sweep")
    for again in ([*flags, "--report-only"], [*flags, "--config.study.metric=top1"]):
        (tmp_path / "sweep.png").unlink()
        assert main(again) == 0
        assert f"gbgm has mask.gbgm.ratio={best}," in (tmp_path / "report.md").read_text()
    assert snapshot(tmp_path / "sweep") == before
    with pytest.raises(InputError, match="without this sweep"):
        other = {"study.sweep": {"mask.gbgm.ratio": [0.1, 0.2]}}
        compare(small_config(folder, STUDY | other), tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"study.metric": "miou"}, "unknown study.metric 'miou'"),
        ({"study.max_seeds": 9}, "max_seeds has no effect"),
        ({"study.precision": 1.0}, "must be from 3"),
        ({"study.sweep_seeds": 3}, "no effect without study.sweep"),
        ({"study.sweep": {"mask.gbgm.ratio": 0.1}}, "one key with its values"),
        ({"study.sweep": {"mask.gbgm.ratio": [0.1, 0.1]}}, "each once"),
        ({"study.sweep": {"mask.gbgm.ratoi": [0.1, 0.2]}}, "unknown config key"),
        ({"study.sweep": {"mask.gbgm.ratio": [0.1, 7]}}, "ratio must be"),
        ({"study.sweep": {"seed": [1, 2]}}, "all methods must share"),
        ({"study.sweep": {"mask.cutout.size": [2, 4]}}, "no effect on any of the methods"),
    ],
)
def test_a_bad_question_is_refused_before_any_run(folder, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        compare(small_config(folder, STUDY | options), tmp_path)
    assert not list(tmp_path.iterdir())
