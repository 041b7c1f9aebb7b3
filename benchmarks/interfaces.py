"""What a user brings from Python: arrays, a Linen module, and PyTorch's tensors."""

import collections
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import torch
from PIL import Image

from benchmarks import torch_versions
from benchmarks.contenders import on_any_threads
from benchmarks.measure import Contender, Work
from benchmarks.setting import CLASSES, Setting
from gbgm_jax import data
from gbgm_jax.config import Settings, base_config, override, resolve
from gbgm_jax.masks import pytorch
from gbgm_jax.train.trained import Trained
from gbgm_jax.train.trainer import Trainer

_BATCH = 16


class _Net(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        for width in (16, 32, 64):
            images = nn.Conv(width, (3, 3), 2)(images)
            images = nn.relu(nn.BatchNorm(use_running_average=not train)(images))
        return nn.Dense(self.classes)(images.mean((1, 2)))


def _as_files(root: Path, images: np.ndarray, labels: np.ndarray) -> str:
    for split, count in (("train", len(images)), ("val", CLASSES)):
        for index in range(count):
            path = root / split / str(labels[index]) / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(path)
    return str(root)


def _opening_and_one_pass(settings: Settings) -> Contender:
    def run() -> None:
        trainer = Trainer(settings)
        collections.deque(trainer.feed.shuffled(0, range(int(trainer.steps_per_epoch))), maxlen=0)

    return Contender(run)


def _our_step(trainer: Trainer) -> Contender:
    state = trainer.devices.replicate(trainer.initial_state(0))
    batch = jax.device_put(next(trainer.feed.shuffled(0, range(1))))
    step = trainer.devices.map(trainer.step)
    return Contender(lambda: jax.block_until_ready(step(state, *batch)))


def _step_by_hand(images: np.ndarray, labels: np.ndarray) -> Contender:
    """The least that a user would write in Flax, with no augmentation."""
    model, optimizer = _Net(CLASSES), optax.sgd(0.1, 0.9)
    variables = model.init(jax.random.key(0), images / np.float32(255), False)

    @jax.jit
    def step(params: optax.Params, state: optax.OptState, images: jax.Array) -> object:
        def loss(params: optax.Params) -> tuple[jax.Array, object]:
            given = {**variables, "params": params}
            logits, moved = model.apply(given, images / 255, True, mutable=["batch_stats"])
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), moved

        gradients, moved = jax.grad(loss, has_aux=True)(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, moved

    arguments = variables["params"], optimizer.init(variables["params"]), jax.device_put(images)
    return Contender(lambda: jax.block_until_ready(step(*arguments)))


def _at_one_size(setting: Setting, count: int, side: int) -> Iterator[Work]:
    images, labels = setting.batch(count, side), np.arange(count) % CLASSES
    arrays = data.from_arrays(images, labels, val=(images[:CLASSES], labels[:CLASSES]))
    values = {"data.image_size": side, "augment.crop": "none", "mask.name": "none"}
    values |= {"train.devices": 1, "train.batch_size": _BATCH}
    folder = _as_files(setting.scratch / f"arrays-{side}", images, labels)
    in_memory = resolve(override(base_config(), values), data=arrays, model=_Net)
    on_disk = resolve(override(base_config(), values | {"data.source": folder}), model=_Net)
    size = f"{count}x{side}x{side}"

    ours, files = _opening_and_one_pass(in_memory), _opening_and_one_pass(on_disk)
    yield Work(f"opening and one pass: {size}", count, {"arrays": ours}, {"PNG files": files}, 1)

    trainer, by_hand = Trainer(in_memory), _step_by_hand(images[:_BATCH], labels[:_BATCH])
    name = f"a step of your module: {_BATCH}x{side}x{side}"
    yield Work(name, _BATCH, {"trainer": _our_step(trainer)}, {"Flax by hand": by_hand}, 1)

    variables = trainer.task.initial_variables(jax.random.key(0))
    model = Trained(in_memory, trainer.dataset.class_names, trainer.task, variables)
    yield Work(f"predict: {size}", count, {"arrays": Contender(partial(model.predict, images))})

    tensors = torch.from_numpy(images[:128]).permute(0, 3, 1, 2).contiguous()
    masked = {"DLPack": Contender(partial(pytorch.masked, tensors, seed=0))}
    peers = on_any_threads("PyTorch", partial(torch_versions.gbgm, tensors, min(32, side // 4)))
    yield Work(f"GBGM on tensors: {len(tensors)}x{side}x{side}", len(tensors), masked, peers, 2)


def interfaces(setting: Setting) -> Iterator[Work]:
    for count, side in [(32, 32)] if setting.small else [(1024, 32), (256, 224)]:
        yield from _at_one_size(setting, count, side)
