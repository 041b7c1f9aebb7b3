"""A trained model, from a run folder, an export or pretrained weights."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import Settings, from_dict, override, read, resolve
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.evaluation import scaling_for
from gbgm_jax.data.seen import Seen
from gbgm_jax.data.sources import Source, scaled
from gbgm_jax.errors import InputError, require
from gbgm_jax.models.weights.cards import class_names_of
from gbgm_jax.models.weights.loading import load_tensors, read_tensors
from gbgm_jax.options import Values
from gbgm_jax.progress import say
from gbgm_jax.tasks import TASKS, ImageTask
from gbgm_jax.train.run_folder import RunFolder, seen_by, seen_by_weights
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
        scaling: How its deep images were brought to 8 bits.
        weights: Where it came from, if not from a run.
    """

    settings: Settings
    class_names: Sequence[str]
    task: ImageTask
    variables: Variables
    run: RunFolder | None = None
    step: int | None = None
    named: bool = True
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    weights: str = ""

    @property
    def folder(self) -> Path:
        """Where a command writes by default."""
        return self.run.path if self.run else Path()

    def seen(self) -> Seen | None:
        """The images that it trained on and was scored on, if that can be known.

        A run that has not recorded them is asked for its data, if those are still as they were.
        """
        if not self.run:
            return seen_by_weights(self.weights)
        recorded, settings = Seen.read(self.run.path), read(self.run.config())
        if recorded or not Path(settings.data.source).exists():
            return recorded
        with contextlib.suppress(InputError):
            dataset = settings.open_dataset(self.run.has_early_rules)
            return None if self.run.changed_data(dataset) else seen_by(settings, dataset)
        return None

    def scaled(self, source: Source) -> Source:
        """`source`, with any deep images scaled as the model's own were."""
        return scaled(source, scaling_for(source, self.settings.data, self.scaling))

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
    harmless = {"mask.name": "none", "mix.name": "none", "model.maskanynet.strategy": "patch_grid"}
    return settings.task_class(read(from_dict({**settings.values, **harmless})), class_names)


def scored_weights(run: RunFolder) -> tuple[int, Variables]:
    """The step and the weights that stand for a run: its best epoch's, or else its newest.

    They are the moving average, if the run keeps one.
    """
    result = run.result() or {}
    keeps_best = "best_step" in result if result else run.config().train.keep_best
    saved = (keeps_best and run.best.restore()) or run.checkpoints.restore()
    require(saved, f"{run.path} has no checkpoint yet")
    assert saved is not None
    step = int(saved["step"])
    if result:
        whole = result.get("best_step", result["step"]) == step
        require(whole, f"the last checkpoint of {run.path} is missing or damaged")
    else:
        say(f"{run.path} is not finished; using step {step}")
    return step, saved["average" if "average" in saved else "variables"]


def load_run(workdir: str | Path) -> Trained:
    """The model of the run in `workdir`, with its `scored_weights`."""
    run = RunFolder(workdir)
    settings, class_names = _for_this_machine(run.config()), run.record()["class_names"]
    step, variables = scored_weights(run)
    task = _inference_task(settings, class_names)
    return Trained(settings, class_names, task, variables, run, step, scaling=run.scaling())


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
    class_names = class_names_of(card, source)
    task = _inference_task(settings, class_names)
    variables = load_tensors(task.model, read_tensors(source), source, jax.random.key(0))
    named = card.run_config is not None
    return Trained(
        settings, class_names, task, variables, named=named, scaling=card.scaling, weights=source
    )


def load_trained(source: str | Path) -> Trained:
    """Opens a trained model.

    Args:
        source: A run's folder, an export, or a Hugging Face id.

    Returns:
        The model, with its settings and its classes.
    """
    return load_run(source) if RunFolder.is_one(source) else load_weights(str(source))
