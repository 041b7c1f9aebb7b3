import json
import shutil

import pytest
from PIL import Image

from gbgm_jax.cli import main
from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from tests.helpers import small_config, write_classes


@pytest.fixture
def one_cut(tmp_path):
    """Twenty training JPEGs, of which one is cut in half."""
    write_classes(tmp_path / "data/train", {"a": 10, "b": 10}, size=64, ending="jpg")
    write_classes(tmp_path / "data/val", {"a": 2}, seed=1, ending="jpg")
    cut = tmp_path / "data/train/b/004.jpg"
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    return tmp_path / "data"


def test_a_clean_set_passes(folder, capsys):
    assert main(["check", str(folder)]) == 0
    report = capsys.readouterr().out
    assert "3 classes; 24 training images, 37 evaluation" in report
    assert "0 unreadable, 0 in both splits" in report


def test_problems_are_listed(one_cut, capsys):
    Image.open(one_cut / "train/a/000.jpg").save(one_cut / "val/a/copy.png")
    shutil.copy(one_cut / "train/a/001.jpg", one_cut / "train/b/twin.jpg")
    assert main(["check", str(one_cut)]) == 1
    report = capsys.readouterr().out
    assert "train/b/004.jpg: image file is truncated" in report
    assert "In both splits\n  train/a/000.jpg = val/a/copy.png" in report
    assert "In more than one class\n  train/a/001.jpg = train/b/twin.jpg" in report
    assert "no evaluation image\n  b" in report
    assert "width   16, 64, 64" in report


@pytest.mark.parametrize("resident_mb", [0, 100])
def test_training_names_a_cut_image(one_cut, tmp_path, resident_mb):
    with pytest.raises(
        InputError, match=r"^cannot read \S*b/004.jpg: image file is truncated[^\n]*$"
    ):
        train(small_config(one_cut, {"data.resident_mb": resident_mb}), tmp_path / "run")


def test_skipping_is_counted_and_the_same_for_every_method(one_cut, tmp_path):
    records = []
    for name in ("none", "gbgm"):
        train(
            small_config(one_cut, {"data.skip_unreadable": True, "mask.name": name}),
            tmp_path / name,
        )
        records.append(json.loads((tmp_path / name / "run.json").read_text()))
    assert records[0] == records[1]
    assert (records[0]["skipped"], records[0]["examples"]["train"]) == (["train/b/004.jpg"], 19)
