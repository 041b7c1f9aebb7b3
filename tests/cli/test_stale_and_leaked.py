"""A result belongs to what made it, and a file to whoever last changed it."""

import importlib
import json
import shutil
import sys

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image, PngImagePlugin

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.files import read_csv, read_json
from gbgm_jax.models.weights.tensors import to_tensors
from tests.data.layouts import EXAMPLES, put
from tests.helpers import noise, random_variables, small_flags, snapshot, write_classes

TINY = {"model.name": "two_layers", "train.steps": 2, "study.seeds": 1}
MASK = (
    "import jax.numpy as jnp\ndef rows(key, image):\n    return image[..., 0] > LEVEL\nLEVEL = 9\n"
)


@pytest.fixture
def fails(capsys):
    def run(*flags):
        assert main(list(map(str, flags))) == 1
        return capsys.readouterr().err.splitlines()[-1]

    return run


def study(source, workdir, methods="none,cutout", **more):
    return ["compare", *small_flags(source, workdir, TINY | {"study.methods": methods} | more)]


def training(source, workdir, **more):
    return small_flags(source, workdir, {"model.name": "two_layers", "train.steps": 2} | more)


def scored(folder):
    return sorted(
        row[0].rpartition("/")[2] + row[1] for row in read_csv(folder / "predictions.csv")
    )


def test_a_study_knows_its_images_and_reports_without_them(folder, tmp_path, fails):
    data, workdir = shutil.copytree(folder, tmp_path / "data"), tmp_path / "study"
    shutil.copy(data / "train/a/000.png", data / "val/a/copy.png")
    assert main(study(data, workdir)) == 0
    assert "1 of the evaluation images are copies" in (workdir / "report.md").read_text()
    assert read_json(workdir / "runs/none/seed-0/result.json")["copies"] == 1
    on_training = [
        "eval",
        f"--workdir={workdir}/runs/none/seed-0",
        f"--config.data.source={data}/train",
    ]
    assert "no images that the run did not train on" in fails(*on_training)
    runs = snapshot(workdir / "runs")
    moved = data.rename(tmp_path / "moved")
    assert main(study(moved, workdir)) == 0
    put(moved / "train/b/003.png", noise(16, 16, 3))
    assert "the training images of" in fails(*study(moved, workdir))

    shutil.rmtree(moved)
    (workdir / "report.md").unlink()
    record = snapshot(workdir)[workdir / "study.json"]
    only_report = ["compare", f"--workdir={workdir}", "--report-only"]
    assert main([*only_report, "--config.study.confidence=0.8"]) == 0
    assert "80% confidence" in (workdir / "report.md").read_text()
    assert (snapshot(workdir / "runs"), snapshot(workdir)[workdir / "study.json"]) == (runs, record)
    assert "train.steps was 2" in fails(*only_report, "--config.train.steps=9")
    (workdir / "report.md").write_text("My own conclusions.")
    assert "report.md has been changed since it was written" in fails(*only_report)


def test_a_run_knows_its_own_mask_by_what_it_computes(folder, tmp_path, monkeypatch, fails):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    flags = study(folder, tmp_path / "study", "none,edited:rows")

    def edit(text):
        (tmp_path / "edited.py").write_text(text)
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()

    edit(MASK)
    assert main(flags) == 0
    edit(f"# A comment.\n{MASK}def another(key, image): ...")
    assert main(flags) == 0
    edit(MASK.replace("9", "99"))
    assert "mask.name (edited:rows) has changed" in fails(*flags)


def write_weights(folder, num_classes, change=None, **card):
    model = models.create("two_layers", num_classes)
    tensors = to_tensors(model, random_variables(model, np.zeros((1, 16, 16, 3), np.float32)))
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file((change or dict)(tensors), folder / "model.safetensors")
    inputs = {"input_size": [3, 16, 16], "crop_pct": 1, "interpolation": "bilinear"}
    inputs |= {"mean": [0.5] * 3, "std": [0.5] * 3}
    card |= {"architecture": "two_layers", "num_classes": num_classes, "pretrained_cfg": inputs}
    (folder / "config.json").write_text(json.dumps(card))
    return folder


def test_a_run_knows_its_starting_weights(folder, tmp_path, fails):
    weights = write_weights(tmp_path / "weights", 3)
    assert main(training(folder, tmp_path / "run", **{"model.pretrained": weights})) == 0
    moved = weights.rename(tmp_path / "moved")
    flags = training(folder, tmp_path / "run", **{"model.pretrained": moved})
    assert main(flags) == 0
    write_weights(moved, 3, lambda tensors: {name: 2 * t for name, t in tensors.items()})
    assert f"model.pretrained ({moved}) has changed" in fails(*flags)


@pytest.mark.parametrize("names", [("7",), ("7", "11"), ("Class_7", "class 11")])
def test_pretrained_weights_score_folders_by_number_or_label(tmp_path, names):
    def always_seven(tensors):
        bias = next(name for name, tensor in tensors.items() if tensor.shape == (12,))
        return tensors | {bias: 1000 * np.eye(12, dtype=np.float32)[7]}

    labels = [f"class {number}" for number in range(12)]
    weights = write_weights(tmp_path / "weights", 12, always_seven, label_names=labels)
    write_classes(tmp_path / "data", dict.fromkeys(names, 3))
    flags = [f"--config.data.source={tmp_path / 'data'}", f"--out={tmp_path / 'out'}"]
    assert main(["eval", f"--weights={weights}", *flags]) == 0
    assert read_json(tmp_path / "out/metrics.json")["metrics"]["top1"] == 1 / len(names)
    assert {row[2] for row in read_csv(tmp_path / "out/predictions.csv")} == {"class 7"}


def test_training_images_are_never_scored_by_accident(tmp_path, monkeypatch, fails):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "data", {"a": 10, "b": 10})
    assert main(training("data", "run")) == main(["export", "--workdir=run"]) == 0
    assert main(["eval", "--workdir=run"]) == 0
    held_out = scored(tmp_path / "run/eval")
    for name in "ab":
        shutil.copytree(f"data/{name}", f"deeper/{name}/more")
        shutil.copytree(f"data/{name}", f"posing/test/{name}")
    for path in list((tmp_path / "deeper").rglob("*.png")):
        Image.open(path).save(path, compress_level=0)
    for model in ("--workdir=run", "--weights=run/export"):
        for source in ("data", "deeper", "posing"):
            out = tmp_path / f"{model[2:9]}-{source}"
            assert main(["eval", model, f"--config.data.source={source}", f"--out={out}"]) == 0
            assert scored(out) == held_out and len(held_out) == 4

    for path, split in read_csv(tmp_path / "run/split.csv"):
        if split == "val":
            (tmp_path / "data" / path).unlink()
    flags = ["eval", "--weights=run/export", "--config.data.source=data", "--out=all"]
    assert "no images that the run did not train on" in fails(*flags)
    assert main([*flags, "--include-training"]) == 0
    assert len(scored(tmp_path / "all")) == 16

    write_classes(tmp_path / "new", {"a": 10, "b": 10}, seed=5)  # Other images, of the same names.
    assert main(["eval", "--workdir=run", "--config.data.source=new"]) == 0
    assert len(scored(tmp_path / "run/eval-new")) == 20
    assert main(training("new", "tuned", **{"model.pretrained": "run/export"})) == 0
    assert "no images that" in fails("eval", "--workdir=tuned", "--config.data.source=data")


def test_commands_start_by_saying_what_they_read(folder, tmp_path, capsys):
    read = f"read {folder} as class folders: "
    for flags, said in (
        (training(folder, tmp_path / "run"), f"{read}24 training images, 37 from val to score"),
        (study(folder, tmp_path / "study"), f"{read}24 training images"),
        (["eval", f"--workdir={tmp_path / 'run'}"], f"{read}37 images from val to score"),
        (["predict", f"--workdir={tmp_path / 'run'}", str(folder)], "found 61 images"),
    ):
        assert main(flags) == 0
        error = capsys.readouterr().err
        assert error.lstrip().startswith(said) and error.count(said) == 1


def test_one_evaluation_never_replaces_another(finished_run, tmp_path, fails):
    run = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("eval*"))
    flags = {}
    for seed, site in enumerate("ab", start=5):
        write_classes(tmp_path / site / "test", {"a": seed}, seed=seed)
        flags[site] = ["eval", f"--workdir={run}", f"--config.data.source={tmp_path / site}/test"]
    assert [main(flags[site]) for site in "aba"] == [0, 0, 0]
    counts = {path.name: len(scored(path)) for path in run.glob("eval*")}
    assert counts == {"eval-test": 5, "eval-test-2": 6}
    assert "another evaluation" in fails(*flags["b"], f"--out={run / 'eval-test'}")


def test_a_segmenter_knows_its_masks_and_keeps_a_corrected_prediction(tmp_path, fails):
    for example in EXAMPLES:
        put(tmp_path / f"data/images/{example.stem}.png", example.pixels)
        put(tmp_path / f"data/masks/{example.stem}.png", example.region)
    options = {"task": "segmentation", "segmentation.decoder": "segformer"}
    flags = training(tmp_path / "data", tmp_path / "run", **options)
    assert main(flags) == 0
    predict = ["predict", f"--workdir={tmp_path / 'run'}", str(tmp_path / "data/images")]
    assert "masks exists and was not written" in fails(*predict, f"--out={tmp_path / 'data'}")
    predict.append(f"--out={tmp_path / 'out'}")
    assert main(predict) == main(predict) == 0
    put(tmp_path / "out/masks/pic3.png", EXAMPLES[3].region)
    before = snapshot(tmp_path / "out")
    assert "pic3.png has been changed since it was written" in fails(*predict)
    assert snapshot(tmp_path / "out") == before

    for example in EXAMPLES:
        put(tmp_path / f"data/masks/{example.stem}.png", 1 - example.region)
    assert "the training labels, evaluation labels of" in fails(*flags)


def test_a_picture_that_was_drawn_on_is_kept(folder, tmp_path, fails):
    flags = [
        "preview",
        str(folder / "val/a/000.png"),
        "--methods=cutout",
        f"--out={tmp_path}/a.png",
    ]
    assert main([*flags, "--config.data.image_size=16"]) == 0
    with Image.open(tmp_path / "a.png") as picture:
        marks = PngImagePlugin.PngInfo()
        for key, text in picture.text.items():
            marks.add_text(key, text)
        picture.putpixel((0, 0), (255, 0, 0, 255))
        picture.save(tmp_path / "a.png", pnginfo=marks)
    assert "has been drawn on" in fails(*flags)


@pytest.mark.parametrize("name", ["finetune.yaml", "configs/finetune.json"])
def test_a_config_file_that_does_not_exist_is_not_a_bundled_one(name, fails):
    assert fails(f"--config={name}") == f"error: the config file {name} does not exist"
