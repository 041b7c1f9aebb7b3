"""A trained model, from a run folder, an export or pretrained weights."""

import copy
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import base_config, from_dict, override
from gbgm_jax.errors import require
from gbgm_jax.models.weights.loading import load_tensors, read_tensors
from gbgm_jax.progress import say
from gbgm_jax.tasks import ImageTask, build_task
from gbgm_jax.tasks.resolving import resolve_config
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.trees import Variables


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    config: ConfigDict
    class_names: Sequence[str]
    task: ImageTask
    variables: Variables
    run: RunFolder | None = None
    step: int | None = None
    named: bool = True  # Whether the class names are those of a data set's folders or table.

    @property
    def folder(self) -> Path:
        """Where a command writes by default."""
        return self.run.path if self.run else Path()

    def rebuilt(self) -> "Trained":
        """With a task that follows any changes to `config`."""
        return dataclasses.replace(self, task=_inference_task(self.config, self.class_names))


def _for_this_machine(config: ConfigDict) -> ConfigDict:
    """Another machine may have trained the model. float32 stays, since it is right on any."""
    dtype = "float32" if config.train.dtype == "float32" else "auto"
    return override(config, {"train.devices": 0, "train.dtype": dtype})


def _inference_task(config: ConfigDict, class_names: Sequence[str]) -> ImageTask:
    """Without the training masks: a stored config must not be able to import a module."""
    harmless = {"mask.name": "none", "model.maskanynet.strategy": "patch_grid"}
    task = build_task(override(copy.deepcopy(config), harmless), class_names)
    require(isinstance(task, ImageTask), f"this command does not know the task {config.task}")
    assert isinstance(task, ImageTask)
    return task


def load_run(workdir: str | Path) -> Trained:
    """The newest weights of a run: their moving average, if the run keeps one."""
    run = RunFolder(workdir)
    config, class_names = _for_this_machine(run.config()), run.record()["class_names"]
    saved = run.checkpoints.restore()
    require(saved, f"{workdir} has no checkpoint yet")
    assert saved is not None
    step, result = int(saved["step"]), run.result()
    if result is None:
        say(f"{workdir} is not finished; using step {step}")
    else:
        require(result["step"] == step, f"the last checkpoint of {workdir} is missing or damaged")
    variables = saved.get("average", saved["variables"])
    return Trained(config, class_names, _inference_task(config, class_names), variables, run, step)


def load_weights(source: str) -> Trained:
    """An export, or pretrained weights. Classes without names are known by their numbers."""
    card = models.read_card(source)
    require(card.name, f"{source} is neither a run folder nor weights with a config.json")
    if card.run_config:
        config = _for_this_machine(from_dict(card.run_config))
    else:
        settings = {
            "task": card.task,
            "model.name": "",
            "model.pretrained": source,
            "data.source": "",
            "train.batch_size": 8 if card.task == "detection" else base_config().train.batch_size,
        }
        config = resolve_config(override(base_config(), settings))
    class_names = card.class_names or [str(number) for number in range(card.num_classes or 0)]
    task = _inference_task(config, class_names)
    variables = load_tensors(task.model, read_tensors(source), source, jax.random.key(0))
    return Trained(config, class_names, task, variables, named=card.run_config is not None)


def load_trained(source: str | Path) -> Trained:
    return load_run(source) if RunFolder.is_one(source) else load_weights(str(source))
