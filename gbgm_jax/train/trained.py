"""A trained model, from a run folder, an export or pretrained weights."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import Settings, from_dict, override, read, resolve
from gbgm_jax.errors import require
from gbgm_jax.models.weights.loading import load_tensors, read_tensors
from gbgm_jax.options import Values
from gbgm_jax.progress import say
from gbgm_jax.tasks import TASKS, ImageTask
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.trees import Variables


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    """A model that is ready to score or to predict.

    Attributes:
        settings: Those that it was trained with, but with this machine's devices and precision.
        class_names: Its classes, in the order of their numbers.
        task: Built from the settings, with no training mask.
        variables: Its weights.
        run: Its run's folder, if it came from one.
        step: The step of that run's checkpoint.
        named: Whether the class names are those of a data set's folders or table.
    """

    settings: Settings
    class_names: Sequence[str]
    task: ImageTask
    variables: Variables
    run: RunFolder | None = None
    step: int | None = None
    named: bool = True

    @property
    def folder(self) -> Path:
        """Where a command writes by default."""
        return self.run.path if self.run else Path()

    def with_overrides(self, overrides: Values) -> "Trained":
        """The same weights, under settings with these `overrides` by dotted key."""
        settings = read(override(from_dict(self.settings.values), overrides))
        task = _inference_task(settings, self.class_names)
        return dataclasses.replace(self, settings=settings, task=task)


def _for_this_machine(config: ConfigDict) -> Settings:
    """Another machine may have trained the model. float32 stays, since it is right on any."""
    dtype = "float32" if config.train.dtype == "float32" else "auto"
    return read(override(config, {"train.devices": 0, "train.dtype": dtype}))


def _inference_task(settings: Settings, class_names: Sequence[str]) -> ImageTask:
    """Without the training masks: a stored config must not be able to import a module."""
    harmless = {"mask.name": "none", "model.maskanynet.strategy": "patch_grid"}
    return settings.task_class(read(from_dict({**settings.values, **harmless})), class_names)


def load_run(workdir: str | Path) -> Trained:
    """The newest weights of a run: their moving average, if the run keeps one."""
    run = RunFolder(workdir)
    settings, class_names = _for_this_machine(run.config()), run.record()["class_names"]
    saved = run.checkpoints.restore()
    require(saved, f"{workdir} has no checkpoint yet")
    assert saved is not None
    step, result = int(saved["step"]), run.result()
    if result is None:
        say(f"{workdir} is not finished; using step {step}")
    else:
        require(result["step"] == step, f"the last checkpoint of {workdir} is missing or damaged")
    variables = saved["average" if "average" in saved else "variables"]
    return Trained(
        settings, class_names, _inference_task(settings, class_names), variables, run, step
    )


def load_weights(source: str) -> Trained:
    """An export, or pretrained weights. Classes without names are known by their numbers."""
    card = models.read_card(source)
    require(card.name, f"{source} is neither a run folder nor weights with a config.json")
    if card.run_config:
        settings = _for_this_machine(from_dict(card.run_config))
    else:
        values = {"task": card.task, "model.name": "", "model.pretrained": source}
        settings = resolve(
            from_dict({**values, "data.source": "", **TASKS[card.task].for_hub_weights})
        )
    class_names = card.class_names or [str(number) for number in range(card.num_classes or 0)]
    task = _inference_task(settings, class_names)
    variables = load_tensors(task.model, read_tensors(source), source, jax.random.key(0))
    return Trained(settings, class_names, task, variables, named=card.run_config is not None)


def load_trained(source: str | Path) -> Trained:
    """Opens a trained model.

    Args:
        source: A run's folder, an export, or a Hugging Face id.

    Returns:
        The model, with its settings and its classes.
    """
    return load_run(source) if RunFolder.is_one(source) else load_weights(str(source))
