import csv
import json
import re

import chex
import jax
import numpy as np
import pytest
from PIL import Image

from gbgm_jax import masks, models
from gbgm_jax.augment.geometry import move_boxes
from gbgm_jax.cli import main
from gbgm_jax.data import DataOptions
from gbgm_jax.data.layouts.box_folders import list_box_folders
from gbgm_jax.data.loader import stack
from gbgm_jax.errors import InputError
from gbgm_jax.tasks.detection import report
from gbgm_jax.train import train
from gbgm_jax.train.step import training_inputs
from tests.helpers import (
    KEY,
    log_rows,
    resampled_scores,
    saved_state,
    small_config,
    small_trainer,
    write_coco,
)

BOX = (24, 12, 60, 40)
DETECTING = {
    "task": "detection",
    "data.image_size": 32,
    "augment.crop": "scaled",
    "augment.scale": (0.8, 1.2),
    "model.name": "cifar_resnet8",
    "detection.max_boxes": 2,
    "detection.max_detections": 5,
    "train.batch_size": 4,
    "train.steps": 2,
}


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    """Wide images with one white box. The last image lists it three times."""
    root, image = tmp_path_factory.mktemp("boxed"), Image.new("RGB", (96, 64))
    image.paste("white", BOX)
    rows = {f"{index}": [(*BOX, 1)] * (3 if index == 3 else 1) for index in range(4)}
    for split in ("train", "val"):
        write_coco(root / split / "boxes.json", rows, ["=none", "white"], image.size)
        for name in rows:
            image.save(root / split / f"{name}.jpg", quality=100)
    return root


def first_inputs(source, options, count=16):
    trainer, rows = small_trainer(source, DETECTING | options), np.arange(count)
    batch = stack([trainer.train_examples.make_at(0, 0, row) for row in rows])
    return jax.device_get(
        jax.jit(training_inputs, static_argnums=0)(trainer.task, 0, 0, batch, rows, 1)
    )


def test_yolo12_n_has_its_parameters():
    shapes = jax.eval_shape(
        models.create_detector("yolo12n", 80).init, KEY, np.zeros((1, 64, 64, 3), np.float32)
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes["params"])) == 2_602_272


@pytest.mark.parametrize(
    "options",
    [
        {"data.resize": "squash", "augment.scale": (0.5, 2)},
        {"augment.crop": "pad", "augment.padding": 6, "augment.padding_mode": "zeros"},
        {"augment.crop": "none", "augment.rotation": 30},
    ],
)
def test_geometry_moves_the_boxes_with_the_pixels(boxed, options):
    inputs = first_inputs(boxed, options | {"data.image_size": 96, "mask.name": "none"})
    assert len(np.unique(inputs["boxes"][:, 0], axis=0)) > 8
    for image, boxes in zip(inputs["unmasked"], inputs["boxes"], strict=True):
        np.testing.assert_allclose(
            boxes[0], Image.fromarray(image[..., 2] > 140).getbbox(), atol=1.5
        )


def test_autoaugment_moves_boxes_as_it_moves_a_map(boxed):
    augmentation = small_trainer(boxed, DETECTING | {"augment.policy": "cifar10"}).task.augmentation
    plane = np.zeros((64, 64, 1), np.uint8)
    plane[24:40, 20:36] = 1

    def both(key):
        boxes = jax.numpy.array([[20.0, 24, 36, 40]])
        for matrix in augmentation.matrices(key, 64, 64):
            boxes = move_boxes(boxes, matrix, 64, 64)
        return augmentation.follow(key, plane)[..., 0], boxes[0]

    planes, boxes = jax.device_get(jax.jit(jax.vmap(both))(jax.random.split(KEY, 64)))
    assert len(np.unique(boxes, axis=0)) > 8
    np.testing.assert_allclose(boxes, [Image.fromarray(p).getbbox() for p in planes], atol=2)


def test_gbgm_spares_the_letterbox_and_a_covered_box_stays(boxed):
    options = {"augment.crop": "none", "mask.prob": 1, "mask.gbgm.ratio": 1}
    inputs = first_inputs(boxed, options, count=2)
    assert not inputs["valid"][:, 21:].any() and not inputs["image"][:, :20].any()
    assert inputs["masked_fraction"].max() <= 21 / 32
    assert inputs["classes"].tolist() == [[1, -1]] * 2


@pytest.mark.parametrize("detector", ["yolo12", "rtdetr"])
def test_the_wrapped_step_has_no_host_callback(boxed, detector):
    options = {
        "detection.detector": detector,
        "detection.decoder_depth": 1,
        "train.dtype": "bfloat16",
    }
    trainer = small_trainer(boxed, DETECTING | options | {"model.maskanynet.enabled": True})
    batch = stack([trainer.train_examples.make(0, None)] * 4)
    trace = jax.make_jaxpr(trainer.step, axis_env=[("devices", 2)])
    program = str(trace(trainer.abstract_state(), batch, np.arange(4)))
    assert "callback" not in program and ("while" in program) == (detector == "rtdetr")


@pytest.mark.parametrize("name", masks.MASKS)
def test_every_mask_applies(boxed, name):
    options = {"mask.name": name, "mask.prob": 1, "mask.ramp": 0, "detection.mosaic": 1}
    inputs = first_inputs(boxed, options, count=4)
    hidden = (inputs["image"] == 0).all(-1)  # The default fill is zero after normalising.
    assert 0 < hidden.mean() < 1
    np.testing.assert_allclose(hidden.mean((1, 2)), inputs["masked_fraction"], atol=1e-6)
    untouched = small_trainer(boxed, DETECTING).task.normalisation(inputs["unmasked"])
    np.testing.assert_allclose(inputs["image"][~hidden], untouched[~hidden], atol=1e-5)


def test_a_backbone_with_one_stride_is_refused():
    with pytest.raises(InputError, match="three strides"):
        models.create_detector("vit_tiny_patch4_32", 3)


@pytest.fixture(scope="module")
def run(boxed, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("detector")
    train(small_config(boxed, DETECTING), workdir)
    return workdir


def test_boxes_past_the_limit_are_reported_and_still_scored(run, boxed, tmp_path, capsys):
    assert [row["train/dropped_boxes"] for row in log_rows(run)] == [0.25, 0.25]
    small_trainer(boxed, DETECTING)
    assert "1 boxes past detection.max_boxes" in capsys.readouterr().err
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    _, unused, white = csv.reader((tmp_path / "per_class.csv").read_text().splitlines())
    assert (unused, white[:2]) == (["'=none", "0", "", "", "", ""], ["white", "6"])
    metrics = json.loads((tmp_path / "metrics.json").read_text())["metrics"]
    assert metrics.items() > json.loads((run / "result.json").read_text())["metrics"].items()


def test_eval_writes_results_under_the_datas_own_ids_and_its_pictures(run, tmp_path):
    assert main(["eval", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    results = json.loads((tmp_path / "coco_results.json").read_text())
    assert {result["image_id"] for result in results} == set("0123")
    assert {result["category_id"] for result in results} <= {83, 90}
    assert all((tmp_path / name).stat().st_size for name in report.FILES)


def test_each_term_of_the_loss_is_logged(run):
    for row in log_rows(run):
        terms = [row[f"train/{term}_loss"] for term in ("box", "class", "dfl")]
        assert min(terms) > 0 and sum(terms) == pytest.approx(row["train/loss"], rel=1e-4)


def test_the_end_of_a_run_has_no_mosaics(boxed):
    options = {"detection.mosaic": 1, "detection.plain_end": 0.25, "train.steps": 4}
    examples = small_trainer(boxed, DETECTING | options).train_examples
    windows = np.stack([examples.make_at(0, 0, place)["windows"] for place in range(16)])
    shown = (windows[..., 2:] > windows[..., :2]).all(-1).sum(1)
    assert (shown[:12] > 1).all() and (shown[12:] == 1).all()


def test_check_counts_boxes(run, capsys):
    assert main(["check", f"--workdir={run}"]) in (0, 1)  # Its images are all the same.
    assert re.search(r"Boxes by class.*\n.*\n +white +6 +6\n", capsys.readouterr().out)


def test_predict_writes_a_coco_file_in_the_images_coordinates(run, boxed, tmp_path, capsys):
    flags = [f"--workdir={run}", f"--out={tmp_path}", "--config.detection.min_score=0"]
    assert main(["predict", *flags, "--config.detection.nms_iou=1", str(boxed / "val")]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + 4 * 5
    found = list_box_folders(DataOptions(source=str(tmp_path / "detections.json")))
    source, names = found.sources["train"], found.class_names
    boxes = source.annotations[0].objects.boxes
    assert names == ["=none", "white"] and source.read(0)[0].size == (96, 64)
    assert (boxes <= (96.01, 64.01) * 2).all() and boxes.max() > 32
    assert len(list((tmp_path / "pictures").iterdir())) == 4


def test_an_export_loads_whole_or_with_a_new_head(run, tmp_path):
    assert main(["export", f"--workdir={run}", f"--out={tmp_path}"]) == 0
    trained = saved_state(run)["variables"]
    chex.assert_trees_all_equal(models.pretrained(tmp_path)[1], trained)
    layers = models.pretrained(tmp_path, num_classes=70)[1]["params"]["yolo12"]
    chex.assert_trees_all_equal(layers["sides.0.out"], trained["params"]["yolo12"]["sides.0.out"])
    assert layers["head.0.out"]["kernel"].shape == (1, 1, 70, 70)


def test_check_and_preview(run, tmp_path, capsys):
    assert main(["check", "--config=quickstart:detection", "--config.data.train_limit=20"]) == 0
    assert "10 classes; 20 training images" in capsys.readouterr().out
    flags = [f"--workdir={run}", f"--out={tmp_path}/boxes.png", "--methods=cutout", "--count=2"]
    assert main(["preview", *flags]) == 0


def test_map_can_be_resampled_by_image(run):
    draws, score = resampled_scores(run)
    assert draws.min() <= score <= draws.max()
