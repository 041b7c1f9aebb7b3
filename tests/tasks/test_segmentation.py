import csv
import json

import chex
import jax
import numpy as np
import optax
import pytest
from PIL import Image

from gbgm_jax import models
from gbgm_jax.cli import main
from gbgm_jax.data.loader import stack
from gbgm_jax.models.heads.segmenter import upsample
from gbgm_jax.study import compare
from gbgm_jax.tasks.segmentation import losses
from gbgm_jax.tasks.segmentation.canvas import Canvas
from gbgm_jax.tasks.segmentation.scores import per_image, predicted_labels
from gbgm_jax.tasks.segmentation.scoring import scored_examples
from gbgm_jax.train import train
from gbgm_jax.train.step import training_inputs
from gbgm_jax.train.trained import load_trained
from tests.helpers import (
    KEY,
    SMALL_FAMILIES,
    log_rows,
    random_variables,
    resampled_scores,
    saved_state,
    small_config,
    small_dataset,
    small_trainer,
)

COLOURS = np.uint8([[250, 10, 10], [10, 250, 10], [10, 10, 250]])
SEGMENTING = {
    "task": "segmentation",
    "augment.crop": "scaled",
    "augment.scale": (0.6, 1.5),
    "segmentation.decoder_width": 8,
    "segmentation.eval_size": 24,
    "mask.name": "none",
}


@pytest.fixture(scope="module")
def quadrants(tmp_path_factory):
    """Images of several sizes, whose colours are their labels."""
    root, rng = tmp_path_factory.mktemp("quadrants"), np.random.default_rng(0)
    for folder in ("images", "masks"):
        (root / folder).mkdir()
    for index in range(25):
        labels = (
            rng.integers(0, 3, (2, 2), np.uint8).repeat(12 + index, 0).repeat(30 - index // 2, 1)
        )
        Image.fromarray(COLOURS[labels]).save(root / f"images/{index}.png")
        Image.fromarray(labels).save(root / f"masks/{index}.png")
    return root


@pytest.fixture(scope="module")
def run(quadrants, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    options = {"train.steps": 120, "train.checkpoint_every": 200, "model.maskanynet.enabled": True}
    train(
        small_config(quadrants, SEGMENTING | options | {"model.maskanynet.ffa_depth": 1}), workdir
    )
    return workdir


def first_inputs(trainer):
    batch, rows = trainer.devices.unshard(next(trainer.feed.shuffled(0, range(1))))
    return training_inputs(trainer.task, 0, 0, batch, rows, 1.0)


def test_scale_crop_flip_and_rotation_move_the_labels(quadrants):
    options = {"augment.rotation": 30, "data.interpolation": "nearest", "train.batch_size": 24}
    inputs = first_inputs(small_trainer(quadrants, SEGMENTING | options | {"mask.name": "gbgm"}))
    labels, image, valid = (np.asarray(inputs[key]) for key in ("labels", "unmasked", "valid"))
    np.testing.assert_array_equal(labels != 255, valid)  # So the mask erases no label.
    np.testing.assert_array_equal(COLOURS[labels[valid]], image[valid])
    assert 0.5 < valid.mean() < 0.95


def test_a_batch_that_is_all_ignored_has_no_loss_and_finite_gradients(quadrants):
    trainer = small_trainer(quadrants, SEGMENTING)
    task, inputs = trainer.task, first_inputs(trainer)
    inputs["labels"] = np.full_like(inputs["labels"], 255)
    variables = random_variables(task.model, inputs["image"])
    function = jax.value_and_grad(lambda v: task.loss(v, inputs, KEY).total)
    total, grads = jax.jit(function)(variables)
    assert total == optax.tree.norm(grads) == 0


IN_WINDOWS = ["--config.segmentation.windows=true", "--config.segmentation.eval_size=16"]


@pytest.mark.parametrize("flags", [[], IN_WINDOWS, ["--config.segmentation.eval_flip=true"]])
def test_it_learns_and_scores_what_predict_writes(run, quadrants, tmp_path, capsys, flags):
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path / 'eval'}", *flags]) == 0
    scores = json.loads((tmp_path / "eval/metrics.json").read_text())["metrics"]
    assert (scores["miou"] > 0.7, scores["count"]) == (True, 5)
    assert (scores == json.loads((run / "result.json").read_text())["metrics"]) == (not flags)

    held_out = [quadrants / name for name in load_trained(run).run.held_out()]
    capsys.readouterr()
    predicting = ["predict", f"--workdir={run}", f"--out={tmp_path}", *flags]
    assert main([*predicting, *map(str, held_out)]) == 0
    matrix = np.zeros((3, 3))
    for row in csv.DictReader(capsys.readouterr().out.splitlines()):
        files = (row["path"].replace("images", "masks"), row["mask"])
        np.add.at(matrix, tuple(np.asarray(Image.open(file)) for file in files), 1)
    right = matrix.diagonal()
    assert scores["miou"] == pytest.approx(np.mean(right / (matrix.sum(0) + matrix.sum(1) - right)))
    table = np.loadtxt(tmp_path / "eval/confusion.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(table[:, 1:], matrix)
    assert Image.open(tmp_path / "eval/worst.png").width > 1000


def test_predictions_are_the_best_of_all_upsampled_logits(run):
    trained = load_trained(run)
    image = np.random.default_rng(0).integers(0, 256, (1, 24, 24, 3), np.uint8)
    batch = {"image": image, "index": np.int32([0])}
    batch |= {"box": np.float32([[0, 0, 24, 18]]), "region": np.int32([[0, 0, 48, 36]])}
    found = jax.device_get(jax.jit(trained.task.statistics)(trained.variables, batch))
    expected = upsample(found["logits"].transpose(0, 2, 3, 1), (48, 48))[0, :36].argmax(-1)
    row = {key: array[0] for key, array in found.items()}
    np.testing.assert_array_equal(predicted_labels(row), expected)


def test_an_export_loads_whole_and_its_backbone_serves_a_classifier(run, folder, tmp_path):
    assert main(["export", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    model, variables = models.pretrained(tmp_path)
    assert isinstance(model, models.Segmenter)
    chex.assert_trees_all_equal(variables, saved_state(run)["variables"])
    wrapped = {"model.maskanynet.enabled": True, "model.maskanynet.ffa_depth": 1}
    start = small_trainer(folder, wrapped | {"model.pretrained": str(tmp_path)}).initial_state(0)
    chex.assert_trees_all_equal(
        start.variables["params"]["backbone"], variables["params"]["backbone"]
    )


def test_the_other_commands(run, tmp_path, capsys):
    assert main(["check", "--config=quickstart:segmentation", "--config.data.train_limit=20"]) == 0
    assert "11 classes; 20 training images" in capsys.readouterr().out
    out = tmp_path / "preview.png"
    assert (
        main(["preview", f"--workdir={run}", f"--out={out}", "--methods=cutout", "--count=2"]) == 0
    )
    assert main(["explain", f"--workdir={run}", str(out)]) == 1
    assert "needs a classifier" in capsys.readouterr().err


def test_a_study_compares_miou_and_four_devices_agree_with_one(tmp_path):
    custom = {"study.custom": {"four": {"train.devices": 4}}, "study.seeds": 1, "train.steps": 2}
    options = SEGMENTING | custom | {"data.eval_limit": 9, "segmentation.decoder": "segformer"}
    summary = compare(small_config("sample", options), tmp_path)
    one, four = summary.outcomes
    assert (summary.settings.metric.name, one.count, four.count) == ("miou", 9, 9)
    assert one.score == pytest.approx(four.score, abs=1e-3)


@pytest.mark.parametrize("decoder", ["deeplab", "segformer"])
@pytest.mark.parametrize("family", SMALL_FAMILIES)
def test_each_decoder_takes_every_family_with_maskanynet(decoder, family):
    model = models.Segmenter(models.MaskAnyNet(SMALL_FAMILIES[family]()), 5, decoder, 8)
    logits, _ = jax.eval_shape(model.init_with_output, KEY, np.zeros((2, 33, 48, 3), np.float32))
    assert logits.shape == (2, 9, 12, 5)


@pytest.mark.parametrize(
    ("name", "options", "count"),
    [
        ("mit_b0", {"decoder": "segformer"}, 3_752_694),
        ("mit_b4", {"decoder": "segformer", "decoder_width": 768}, 64_108_374),
    ],
)
def test_parameters_are_as_published(name, options, count):
    model = models.create_segmenter(name, 150, **options)
    shapes = jax.eval_shape(model.init, KEY, np.zeros((1, 32, 32, 3), np.float32))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == count


def test_deeplab_dilates_the_last_stage_and_the_decoder_can_learn_faster(quadrants):
    options = {"model.name": "resnet18", "train.head_rate": 10}
    task = small_trainer(quadrants, SEGMENTING | options).task
    assert [stage.stride for stage in task.model.backbone.stages()] == [4, 4, 8, 16, 16]
    scales = task.rate_scales(task.abstract_variables()["params"])
    assert {k: set(jax.tree.leaves(v)) for k, v in scales.items()} == {
        "backbone": {1},
        "deeplab": {10},
    }


def test_miou_can_be_resampled_by_image(run):
    draws, score = resampled_scores(run)
    assert abs(draws.mean() - score) < draws.std()


@pytest.mark.parametrize("shorter_side", [0, 40, 96])
def test_windows_cover_each_pixel_once_and_show_it_where_they_say(quadrants, shorter_side):
    source = small_dataset(quadrants, "segmentation").train
    canvas = Canvas(16, 24, (0, 0, 0), "nearest", shorter_side=shorter_side)
    examples, rows = scored_examples(source, canvas, 3, True, 0), []
    for place in range(examples.count):
        example = examples.make(place, None)
        colours = np.float32(example["image"].transpose(2, 0, 1))  # A network that is never wrong.
        rows.append(examples.finish(example | {"logits": colours, "contenders": np.ones(3, bool)}))
    counts = per_image(stack(rows))
    assert examples.count > 4 * len(source)
    assert counts["true"].sum(1).tolist() == [source.read(i)[1].size for i in range(len(source))]
    assert counts["correct"].sum() >= (0.97 if shorter_side else 1) * counts["true"].sum()


def test_dice_gives_a_small_class_the_say_of_a_large_one():
    labels = np.uint8([[[0] * 9 + [1] + [255] * 5]])
    all_zero = np.float32(np.tile([30, 0, 0], (1, 1, 15, 1)))
    assert losses.dice(all_zero, labels) == pytest.approx(10 * (1 - 18 / 19 / 2))
    assert losses.dice(all_zero, np.full_like(labels, 255)) == 0


def test_the_auxiliary_head_and_dice_train_and_are_logged(quadrants, tmp_path):
    options = {"segmentation.auxiliary": True, "segmentation.dice": 0.5, "train.steps": 3}
    run = train(small_config(quadrants, SEGMENTING | options), tmp_path)
    row = log_rows(tmp_path)[0]
    terms = [row[f"train/{name}"] for name in ("cross_entropy", "dice_loss", "auxiliary_loss")]
    assert sum(terms) == pytest.approx(row["train/loss"])
    assert terms[2] == pytest.approx(0.4 * np.log(3), rel=0.1)
    assert np.any(run.model.variables["params"]["auxiliary"]["head"]["bias"])
