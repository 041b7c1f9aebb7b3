"""Small data sets, a small model and small configs."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from PIL import Image

from gbgm_jax import models
from gbgm_jax.config import from_dict, override, read, resolve
from gbgm_jax.models.backbones.efficientnet import EfficientNet, Group
from gbgm_jax.models.backbones.resnet import ResNet
from gbgm_jax.models.backbones.swin import Swin
from gbgm_jax.models.backbones.vit import ViT
from gbgm_jax.models.layers.basic import batch_norm, conv
from gbgm_jax.study.assessment import assessment_of
from gbgm_jax.target import Target
from gbgm_jax.train import load_trained
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trainer import Trainer

ROOT = Path(__file__).parents[1]
KEY = jax.random.key(0)
CPU, T4, H100, TPU = Target("cpu"), Target("cuda", 7), Target("cuda", 9), Target("tpu")


def posing_as(target, count=1):
    """CPUs that run, or lower, what is traced for `target`."""
    return Devices(jax.local_devices()[:count], target)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def write_classes(root, counts, size=16, seed=0, ending="png"):
    for number, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for index, image in enumerate(noise(count, size, size, 3, seed=10 * seed + number) // 2):
            image[..., number % 3] += 127
            Image.fromarray(image).save(root / name / f"{index:03}.{ending}")


def write_coco(path, boxes, names, size):
    """`boxes` has each image's rows of corners and a class. The ids are out of order, with gaps."""
    ids = [90 - 7 * number for number in range(len(names))][::-1]
    content = {
        "categories": [{"id": i, "name": name} for i, name in zip(ids, names, strict=True)][::-1],
        "images": [
            {"id": name, "file_name": f"{name}.jpg", "width": size[0], "height": size[1]}
            for name in boxes
        ],
        "annotations": [
            {"image_id": name, "category_id": ids[number], "bbox": [a, b, c - a, d - b]}
            for name, rows in boxes.items()
            for a, b, c, d, number in rows
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def _layer(x, train, width):
    return nn.tanh(batch_norm(conv(x, width, 3, 2, name="conv"), train, name="bn"))


class TwoLayers(models.Backbone):
    def stages(self):
        return [
            models.Stage(4, 2, {"first": models.on_grid(_layer, width=4)}),
            models.Stage(8, 4, {"second": models.on_grid(_layer, width=8)}),
        ]


models.BACKBONES["two_layers"] = TwoLayers

_GROUPS = (
    Group(1, 3, 1, 1, 8, fused=True),
    Group(2, 3, 2, 2, 8, fused=True),
    Group(2, 3, 2, 2, 16),
)
SMALL_FAMILIES = {
    "cifar_resnet": models.BACKBONES["cifar_resnet8"],
    "resnet": partial(ResNet, (1, 1)),
    "efficientnet": partial(EfficientNet, _GROUPS, stem_channels=8),
    "vit": partial(ViT, 4, 16, 2, depth=4, image_size=16),
    "swin": partial(Swin, 2, 4, 8, (2, 2), 4, image_size=16),
}


def random_variables(model, images):
    """Variables with no zero or trivial tensor, made without compiling anything."""
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        fan_in = np.prod(leaf.shape[:-1]) if path[-1].key == "kernel" else 25
        return rng.normal(0, fan_in**-0.5, leaf.shape).astype(np.float32)

    return jax.tree.map_with_path(
        draw, jax.eval_shape(partial(model.init, train=False), KEY, images)
    )


SMALL = {
    "data.image_size": 16,
    "augment.padding": 2,
    "model.name": "two_layers",
    "train.steps": 10,
    "train.batch_size": 8,
    "train.devices": 1,
    "train.learning_rate": 0.05,
    "train.checkpoint_every": 4,
    "train.log_every": 1,
    "train.eval_every_epochs": 0,
}


def small_config(source, overrides=None):
    """`SMALL` is a recipe, so the overrides may leave some of it without effect."""
    return override(from_dict({**SMALL, "data.source": str(source)}), overrides or {})


def small_dataset(source, task, overrides=None):
    config = small_config(source, {"task": task, "augment.crop": "none", **(overrides or {})})
    return read(config).open_dataset()


def small_trainer(source, overrides=None, devices=None):
    settings = resolve(small_config(source, overrides))
    return Trainer(settings, devices=devices)


def small_flags(source, workdir, overrides=None):
    """`small_config` on the command line, with a model that other processes know."""
    values = {**SMALL, "data.source": source, "model.name": "cifar_resnet8", **(overrides or {})}
    if "augment.crop" not in values:
        del values["augment.padding"]  # The quickstart does not crop.
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    return ["--config=quickstart", f"--workdir={workdir}", *flags]


def start(*flags, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, ROOT / "main.py", *flags], **pipes | options)


def saved_state(workdir):
    return RunFolder(workdir).checkpoints.restore()


def resampled_scores(workdir):
    """A run's main score on draws of its images, once its own scores have come out again."""
    run, task = RunFolder(workdir), load_trained(workdir).task
    metrics = run.result()["metrics"]
    found = assessment_of(task, run.per_image(), np.arange(metrics["count"]))
    assert found.scores == metrics
    return found.resampled[task.metric.name], metrics[task.metric.name]


def log_rows(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def snapshot(root):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in root.rglob("*") if p.is_file()}
