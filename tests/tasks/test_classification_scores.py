import csv

import numpy as np
import pytest

from gbgm_jax.cli import main
from gbgm_jax.tasks.classification.scores import summarise
from tests.helpers import small_flags


def test_scores_by_hand():
    results = {
        "label": np.array([0, 0, 0, 1, 1, 2]),
        "top_classes": np.array([[0], [0], [1], [1], [3], [2]]),
        "probability": np.array([1.0, 0.96, 0.5, 0.52, 0.95, 0.7]),
        "loss": np.zeros(6),
    }
    scores = summarise(results, 5)  # Class 3 is only predicted, and class 4 is absent.
    assert scores["balanced_accuracy"] == pytest.approx((2 / 3 + 1 / 2 + 1) / 3)
    assert scores["macro_f1"] == pytest.approx((4 / 5 + 1 / 2 + 1 + 0) / 4)
    assert scores["calibration_error"] == pytest.approx((0.91 + 0.02 + 0.3) / 6)


def test_predict_gives_the_likeliest_classes_in_order(finished_run, folder, capsys):
    flags = ["predict", f"--workdir={finished_run}", str(min(folder.glob("val/b/*")))]
    assert main([*flags, "--top=9"]) == main(flags) == 0
    _, *ranked, _, best = csv.reader(capsys.readouterr().out.splitlines())
    chances = [float(row[2]) for row in ranked]
    assert (ranked[0], sorted(row[1] for row in ranked)) == (best, ["a", "b", "c"])
    assert (chances, sum(chances)) == (sorted(chances)[::-1], pytest.approx(1, abs=1e-5))


def test_a_run_draws_its_curves_and_eval_its_mistakes(folder, tmp_path, monkeypatch):
    options = {"model.name": "two_layers", "train.steps": 1, "train.learning_rate": 1e-6}
    assert main(small_flags(folder, tmp_path, options)) == 0
    assert main(["eval", f"--workdir={tmp_path}"]) == 0
    assert (tmp_path / "curves.png").exists()
    assert (tmp_path / "eval/mistakes.png").exists()

    titles, report = [], "gbgm_jax.tasks.classification.report"
    monkeypatch.setattr(f"{report}.picture_sheet", lambda _, lines: titles.extend(lines))
    monkeypatch.setattr(f"{report}.save_figure", lambda *_: None)
    assert main(["eval", f"--workdir={tmp_path}"]) == 0
    with (tmp_path / "eval/predictions.csv").open() as file:
        wrong = [row for row in csv.DictReader(file) if row["label"] != row["predicted"]]
    surest = max(wrong, key=lambda row: float(row["probability"]))
    assert len(titles) == min(len(wrong), 28)
    assert titles[0][1:] == [f"label: {surest['label']}", surest["path"].rpartition("/")[2]]
