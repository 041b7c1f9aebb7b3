"""Small data sets, a small model and small configs."""

import json
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from PIL import Image

from gbgm_jax import models
from gbgm_jax.config import base_config, override
from gbgm_jax.data import open_dataset
from gbgm_jax.models.layers import batch_norm, conv
from gbgm_jax.tasks.resolving import resolve_config
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trainer import Trainer

ROOT = Path(__file__).parents[1]
KEY = jax.random.key(0)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def write_classes(root, counts, size=16, seed=0, ending="png"):
    for number, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for index, image in enumerate(noise(count, size, size, 3, seed=10 * seed + number) // 2):
            image[..., number % 3] += 127
            Image.fromarray(image).save(root / name / f"{index:03}.{ending}")


def _layer(x, train, width):
    return nn.tanh(batch_norm(conv(x, width, 3, 2, name="conv"), train, name="bn"))


class TwoLayers(models.Backbone):
    def stages(self):
        return [
            models.Stage(4, 2, {"first": models.on_grid(_layer, width=4)}),
            models.Stage(8, 4, {"second": models.on_grid(_layer, width=8)}),
        ]


models.BACKBONES["two_layers"] = TwoLayers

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
    return override(base_config(), {**SMALL, "data.source": str(source), **(overrides or {})})


def small_trainer(source, overrides=None):
    config = resolve_config(small_config(source, overrides))
    return Trainer(config, open_dataset(config.data))


def small_flags(source, workdir, overrides=None):
    """`small_config` on the command line, with a model that other processes know."""
    values = {**SMALL, "data.source": source, "model.name": "cifar_resnet8", **(overrides or {})}
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    return ["--config=quickstart", f"--workdir={workdir}", *flags]


def start(*flags, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, ROOT / "main.py", *flags], **pipes | options)


def saved_state(workdir):
    return RunFolder(workdir).checkpoints.restore()


def log_rows(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def snapshot(root):
    return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in root.rglob("*") if p.is_file()}
