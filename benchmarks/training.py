"""Training steps, and whole epochs from files, beside the same recipes in PyTorch."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import timm
import torch

from benchmarks import torch_versions
from benchmarks.contenders import DTYPES, TORCH_DEVICE, of_jax, of_torch
from benchmarks.loading import timm_loader
from benchmarks.measure import Contender, Work
from benchmarks.setting import CLASSES, Setting
from gbgm_jax import masks
from gbgm_jax.config import base_config, override, resolve
from gbgm_jax.train.trainer import Trainer

SWIN = "swin_tiny_patch4_window7_224"
_NETWORKS = ("vit_base_patch16_224", SWIN, "cifar_resnet20", "resnet34", "efficientnet_b0")


class Ours:
    """The real trainer: a step also augments its batch and updates the weights."""

    def __init__(self, overrides: Mapping[str, Any], config: Any = None) -> None:
        settings = {"train.devices": 1, "train.steps": 10**6, "train.learning_rate": 1e-4}
        resolved = resolve(override(config or base_config(), {**settings, **overrides}))
        self.trainer = Trainer(resolved)
        self.state = self.trainer.devices.replicate(self.trainer.initial_state(0))
        self.batch = jax.device_put(next(self.trainer.feed.shuffled(0, range(1))))

    def _contender(self, program: Any, calls: Callable[[], Iterable[Any]]) -> Contender:
        def run() -> Any:
            for arguments in calls():
                self.state, metrics = program(self.state, *arguments)
            return metrics, self.state

        return of_jax(run, lambda: program.lower(self.state, *next(iter(calls()))))

    def step(self) -> Contender:
        program = self.trainer.devices.map(self.trainer.step, donate_first=True)
        return self._contender(program, lambda: [self.batch])

    def epoch(self) -> Contender:
        """As the training loop takes it, with several steps in a call where those are short."""
        stepper, steps = self.trainer.stepper, range(int(self.trainer.steps_per_epoch))
        return self._contender(stepper.program, lambda: (a for _, a in stepper.calls(0, steps)))


def torch_step(
    model: torch.nn.Module, loss: Callable[..., torch.Tensor], dtype: str, adam: bool = True
) -> Callable[..., None]:
    """One update on `loss(model, *batch)`. bfloat16 means automatic mixed precision."""
    model.to(TORCH_DEVICE, memory_format=torch.channels_last).train()
    kind = torch.optim.AdamW if adam else torch.optim.SGD
    momentum = {} if adam else {"momentum": 0.9}
    optimizer = kind(model.parameters(), 1e-4, weight_decay=5e-4, fused=True, **momentum)

    def step(*batch: Any) -> None:
        with torch.autocast(TORCH_DEVICE.type, torch.bfloat16, dtype == "bfloat16"):
            value = loss(model, *batch)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def torch_images(setting: Setting, count: int, side: int) -> torch.Tensor:
    return torch.from_numpy(setting.batch(count, side)).to(TORCH_DEVICE).permute(0, 3, 1, 2) / 255


class _Recipe:
    """SGD on padded crops for the CIFAR networks; AdamW on resized crops for the others."""

    def __init__(self, setting: Setting, name: str, steps: int = 1) -> None:
        self.setting, self.name, self.cifar = setting, name, name.startswith("cifar")
        self.side = 32 if self.cifar else 64 if setting.small else 224
        self.batch_size = 2 if setting.small else 128 if self.cifar or setting.accelerated else 8
        self.images = max(steps * self.batch_size, CLASSES)
        self.folder: Path = setting.class_folders(self.images, (32, 32) if self.cifar else None)

    def ours(self, overrides: Mapping[str, Any]) -> Ours:
        settings = {
            "data.source": str(self.folder),
            "data.image_size": self.side,
            "augment.crop": "pad" if self.cifar else "resized",
            "mask.name": "none",
            "model.name": self.name,
            "train.batch_size": self.batch_size,
            "train.optimizer": "sgd" if self.cifar else "adamw",
        }
        return Ours({**settings, **overrides})

    def peer(self, dtype: str, compiled: bool = False) -> Callable[..., None]:
        if self.cifar:
            model = torch_versions.cifar_resnet(
                int(self.name.removeprefix("cifar_resnet")), CLASSES
            )
        else:
            size = {"img_size": self.side} if self.name.endswith("224") else {}
            model = timm.create_model(self.name, num_classes=CLASSES, **size)
        if compiled:
            model.compile(dynamic=False)

        def loss(model: Any, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            inputs = images.contiguous(memory_format=torch.channels_last)
            return torch.nn.functional.cross_entropy(model(inputs), labels)

        return torch_step(model, loss, dtype, adam=not self.cifar)

    def on_one_batch(self, step: Callable[..., None]) -> Contender:
        images = torch_images(self.setting, self.batch_size, self.side)
        labels = torch.arange(self.batch_size, device=TORCH_DEVICE) % CLASSES
        return of_torch(lambda: step(images, labels))

    @property
    def title(self) -> str:
        return f"{self.name.partition('_patch')[0]}, {self.batch_size}x{self.side}x{self.side}"


def steps(setting: Setting) -> Iterator[Work]:
    for name in _NETWORKS:
        recipe = _Recipe(setting, name)
        ours = {dtype: recipe.ours({"train.dtype": dtype}).step() for dtype in DTYPES}
        library = "PyTorch" if recipe.cifar else "timm"
        peers = {f"{library}, {dtype}": recipe.on_one_batch(recipe.peer(dtype)) for dtype in DTYPES}
        yield Work(f"step: {recipe.title}", recipe.batch_size, ours, peers, 1)


def epochs(setting: Setting) -> Iterator[Work]:
    """Meant for a GPU. The step alone shares what the epoch compiles."""
    for name, count in (("cifar_resnet44", 390), (SWIN, 20), ("efficientnet_b0", 20)):
        recipe = _Recipe(setting, name, count if setting.accelerated and not setting.small else 5)
        ours = recipe.ours({"train.dtype": "bfloat16"})
        step = recipe.peer("bfloat16", compiled=True)
        peers = {"torch.compile": recipe.on_one_batch(step)}
        yield Work(f"step: {recipe.title}", recipe.batch_size, {"pmap": ours.step()}, peers, 1)
        loader = timm_loader(recipe.folder, recipe.batch_size, recipe.side, padded=recipe.cifar)
        peers = {"timm, torch.compile": of_torch(_over(loader, step))}
        yield Work(f"epoch: {recipe.title}", recipe.images, {"pmap": ours.epoch()}, peers, 2)


def _over(loader: Iterable[Any], step: Callable[..., None]) -> Callable[[], object]:
    return lambda: list(itertools.starmap(step, loader))


def overhead(setting: Setting) -> Iterator[Work]:
    """The smallest of the papers' networks, on which a mask's share of the step is largest."""
    recipe = _Recipe(setting, "cifar_resnet8" if setting.small else "cifar_resnet20")
    plain = {"no mask": recipe.ours({}).step()}
    # Each mask costs a compilation of the step, which an accelerator's time is too short for.
    brief = setting.small or setting.accelerated
    for name in ["gbgm"] if brief else masks.MASKS:
        masked = {name: recipe.ours({"mask.name": name, "mask.prob": 1.0}).step()}
        title = f"masked step: {recipe.title}"
        yield Work(title, recipe.batch_size, masked, plain, 0.98, patience=4)
