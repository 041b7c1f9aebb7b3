"""Bands, other shapes, unbalanced classes and several labels."""

import csv
import json

import chex
import jax
import numpy as np
import optax
import pytest
import tifffile
from PIL import Image

from gbgm_jax.cli import main
from gbgm_jax.data import Resizer
from gbgm_jax.data.layouts.label_sets import open_label_sets
from gbgm_jax.errors import InputError
from gbgm_jax.tasks.multilabel.scores import summarise
from gbgm_jax.train import load_trained, train
from tests.helpers import KEY, noise, saved_state, small_config, small_flags, small_trainer
from tests.train.test_loop import crash_before_saving

BANDS = {"data.channels": 5, "data.image_width": 24, "train.balance": "sampling"}


@pytest.fixture(scope="module")
def satellite(tmp_path_factory):
    """Only the fifth band tells the classes apart."""
    root = tmp_path_factory.mktemp("satellite")
    for number, (name, count) in enumerate({"field": 30, "lake": 5}.items()):
        (root / name).mkdir()
        for index, image in enumerate(np.uint16(noise(count, 20, 30, 5, seed=number)) * 40):
            image[..., 4] = image[..., 4] // 100 + 300 * number
            form = {"planarconfig": "contig"} if index % 2 else {}  # Samples, or else pages.
            values = image if form else np.moveaxis(image, -1, 0)
            tifffile.imwrite(root / name / f"{index}.tif", values, photometric="minisblack", **form)
    return root


def test_five_bands_train_resume_export_and_predict(satellite, tmp_path, capsys):
    config = small_config(satellite, BANDS | {"train.steps": 30})
    assert train(config, tmp_path / "whole")["metrics"]["balanced_accuracy"] == 1
    crash_before_saving(8, config, tmp_path / "resumed")
    train(config, tmp_path / "resumed")
    chex.assert_trees_all_equal(saved_state(tmp_path / "whole"), saved_state(tmp_path / "resumed"))

    run, export, lake = (
        f"--workdir={tmp_path / 'whole'}",
        tmp_path / "whole/export",
        satellite / "lake/1.tif",
    )
    assert main(["export", run]) == main(["eval", run]) == main(["explain", run, str(lake)]) == 0
    assert main(["preview", run, "--methods=cutmix,trivialaugment,grid", "--count=2"]) == 0
    capsys.readouterr()
    assert main(["predict", f"--weights={export}", str(lake)]) == 0
    _, label, chance = capsys.readouterr().out.splitlines()[1].split(",")
    model, pixels = load_trained(export), tifffile.imread(lake)
    found = model.predict(pixels[None])
    assert (label, found.probabilities[0, 1]) == ("lake", pytest.approx(float(chance), abs=1e-5))
    with pytest.raises(InputError, match="has 3 channels, where the model takes 5"):
        model.predict(noise(1, 20, 30, 3))
    with pytest.raises(InputError, match="and these do not"):
        model.predict(pixels[None] * 50.0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, r"set data\.channels"),
        ({"data.channels": 4}, r"5 bands, and data\.channels is 4"),
        (BANDS | {"data.mean": (0.1, 0.2, 0.3)}, "each of the 5 channels"),
    ],
)
def test_the_wrong_number_of_bands_is_refused(satellite, options, cause):
    with pytest.raises(InputError, match=cause):
        small_trainer(satellite, options)


def test_a_wide_crop_takes_the_middle():
    pixels = noise(20, 20, 3)
    np.testing.assert_array_equal(Resizer(10, width=20)(Image.fromarray(pixels)), pixels[5:15])


def test_sampling_and_weights_give_each_class_the_same_say(satellite):
    examples = small_trainer(satellite, BANDS).train_examples
    labels = np.array([examples.make(index, None)["label"] for index in range(examples.count)])
    drawn = examples.indices_at(0, np.arange(20 * examples.count))
    assert (labels.mean(), labels[drawn].mean()) == (1 / 7, 0.5)
    assert len(set(drawn)) == examples.count

    task = small_trainer(satellite, BANDS | {"train.balance": "weights"}).task
    images = jax.random.normal(KEY, (len(labels), 16, 24, 5))
    inputs = {"image": images, "label": labels, "masked_fraction": np.zeros(len(labels))}
    variables = jax.jit(task.initial_variables)(KEY)
    logits = jax.jit(task.apply_to_masked)(variables, inputs, KEY)[0]
    losses = np.asarray(optax.softmax_cross_entropy_with_integer_labels(logits, labels))
    loss, by_class = (
        jax.jit(task.loss)(variables, inputs, KEY),
        [losses[labels == c].mean() for c in (0, 1)],
    )
    assert loss.total / loss.weight == pytest.approx(np.mean(by_class), rel=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        "path,labels\na.png,cat;dog\nb.png,\nc.png,dog",
        'Image;Tags\nc.png;dog\n\na.png;"dog, cat"\nb.png;',
        "file,tags\na.png,cat dog\nb.png,\nc.png,dog",
        """path,labels\na.png,"['cat', 'dog']"\nb.png,[]\nc.png,['dog']""",
        "Pets\npath,dog,note,cat\na.png,1,x,TRUE\nb.png,0,y,0\nc.png,1.0e+00,z,0",
    ],
)
def test_label_sets_as_users_write_them(text, tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.png").touch()
    (tmp_path / "labels.csv").write_text(text)
    found = open_label_sets(tmp_path / "labels.csv", ())
    assert found.class_names == ["cat", "dog"]
    assert found.sources["train"].labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_average_precision_by_hand():
    results = {
        "chances": np.array([[0.9, 0.2], [0.8, 0.2], [0.3, 0.2], [0.1, 0.6]]),
        "label": np.array([[1, 1], [0, 0], [1, 0], [0, 0]]),
        "loss": np.zeros(4),
    }
    scores = summarise(results)
    assert scores["map"] == pytest.approx(((1 + 2 / 3) / 2 + 1 / 4) / 2)
    assert (scores["macro_f1"], scores["micro_f1"]) == pytest.approx((1 / 4, 1 / 3))


def test_several_labels_are_learned_and_never_taken_for_one(folder, tmp_path, capsys):
    labels, lines = {"a": "red;warm", "b": "green", "c": "warm"}, ["path,split,labels"]
    for path in folder.glob("*/*/*"):
        lines.append(f"{path},{path.parts[-3]},{labels[path.parent.name]}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    options = {"model.name": "two_layers", "train.steps": 60, "train.learning_rate": 0.5}
    flags = small_flags(tmp_path / "labels.csv", tmp_path / "run", options)
    assert main(flags) == 1
    assert "'red;warm', which looks like several" in capsys.readouterr().err
    assert main([*flags, "--config.task=multilabel", "--config.mix.name=mixup"]) == 0
    assert main(["eval", flags[1]]) == main(["export", flags[1]]) == 0
    assert json.loads((tmp_path / "run/eval/metrics.json").read_text())["metrics"]["map"] == 1
    capsys.readouterr()
    assert (
        main(["predict", f"--weights={tmp_path / 'run/export'}", str(min(folder.glob("val/a/*")))])
        == 0
    )
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    assert {row["label"] for row in rows} == {"red", "warm"}
