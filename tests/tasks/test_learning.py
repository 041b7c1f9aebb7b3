"""Detection and tampering overfit a handful of examples, which are also the ones scored."""

import shutil
from functools import partial

import flax.linen as nn
import numpy as np
from PIL import Image

from gbgm_jax import models
from gbgm_jax.config import load_config
from gbgm_jax.models.backbones.restormer import Restormer
from gbgm_jax.train import train
from tests.helpers import log_rows, noise, write_coco

SIDE = 32
# Corners and a class. No two are in the same place, so one fixed answer cannot score well.
BOXES = [(2, 2, 18, 16, 0), (14, 3, 30, 19, 1), (3, 15, 17, 31, 1), (15, 16, 31, 30, 0)]
OVERFITTING = {
    "data.image_size": SIDE,
    "augment.flip": False,
    "mask.name": "none",
    "train.batch_size": len(BOXES),  # So an epoch is one step.
    "train.devices": 1,
    "train.eval_every_epochs": 1,
}


def _halved(x, train):
    return nn.relu(nn.Conv(16, (3, 3), 2, name="conv")(x))


class FourLayers(models.Backbone):
    def stages(self):
        block = models.on_grid(_halved)
        return [models.Stage(16, stride, {f"to{stride}": block}) for stride in (2, 4, 8, 16)]


def scores_by_step(task, source, workdir, score, settings):
    shutil.copytree(source / "train", source / "val")
    settings = OVERFITTING | settings | {"data.source": str(source)}
    train(load_config(f"quickstart:{task}", settings), workdir)
    return [row[f"eval/{score}"] for row in log_rows(workdir)]


def test_a_detector_learns_to_find_and_name_boxes(tmp_path, monkeypatch):
    folder = tmp_path / "data/train"
    rows = {str(index): [box] for index, box in enumerate(BOXES)}
    write_coco(folder / "boxes.json", rows, ["red", "green"], (SIDE, SIDE))
    for index, (left, top, right, bottom, colour) in enumerate(BOXES):
        image = noise(SIDE, SIDE, 3, seed=index) // 4
        image[top:bottom, left:right, colour] = 255
        Image.fromarray(image).save(folder / f"{index}.jpg", quality=100)
    monkeypatch.setitem(models.BACKBONES, "four_layers", FourLayers)
    settings = {"model.name": "four_layers", "detection.max_boxes": 1, "train.epochs": 50}
    map50 = scores_by_step("detection", folder.parent, tmp_path / "run", "map50", settings)
    assert map50[0] < 0.1
    assert map50[-1] > 0.9


def test_adcd_net_learns_to_mark_tampered_pixels(tmp_path, monkeypatch):
    folder = tmp_path / "data/train"
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index, (left, top, right, bottom, _) in enumerate(BOXES):
        mask = np.zeros((SIDE, SIDE), np.uint8)
        mask[top + 3 : bottom - 3, left + 3 : right - 3] = 255
        # Grey between dark lines and light paper, so that no single threshold finds it.
        lines = np.where(np.arange(SIDE)[:, None] % 4 == 0, 40, 220)
        page = np.where(mask, 130, lines) + noise(SIDE, SIDE, seed=index) // 16
        Image.fromarray(page.astype(np.uint8)).save(folder / f"images/{index}.png")
        Image.fromarray(mask).save(folder / f"masks/{index}.png")
    monkeypatch.setitem(models.BACKBONES, "restormer_tiny", partial(Restormer, 4, (0, 0, 0, 0)))
    settings = {
        "model.name": "restormer_tiny",
        "tampering.dct_width": 0,
        "tampering.eval_size": SIDE,
    }
    settings |= {"train.epochs": 80, "train.warmup_epochs": 5, "train.learning_rate": 0.01}
    f1 = scores_by_step("tampering", folder.parent, tmp_path / "run", "f1", settings)
    assert f1[0] < 0.2
    assert f1[-1] > 0.8
