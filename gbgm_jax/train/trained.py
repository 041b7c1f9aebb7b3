"""A trained model, from a run folder, an export or pretrained weights."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import Settings, from_dict, override, read, resolve
from gbgm_jax.data import Examples
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.evaluation import scaling_for
from gbgm_jax.data.levels import require_within_levels
from gbgm_jax.data.loader import in_padded_batches
from gbgm_jax.data.memory import as_images
from gbgm_jax.data.seen import Seen
from gbgm_jax.data.sources import ArraySource, Source, scaled
from gbgm_jax.errors import InputError, require
from gbgm_jax.models.backbones.own import ModelFunction
from gbgm_jax.models.weights.cards import class_names_of
from gbgm_jax.models.weights.loading import architecture, load_tensors, read_tensors
from gbgm_jax.options import Values, is_users
from gbgm_jax.progress import say
from gbgm_jax.target import current_target
from gbgm_jax.tasks import TASKS, ImageTask, LabellingTask
from gbgm_jax.train.origins import has_changed, of_model
from gbgm_jax.train.run_folder import RunFolder, seen_by, seen_by_weights
from gbgm_jax.trees import Batch, HostArrays, Variables

_CPU_BATCH_PIXELS = 1 << 19


class Predictions(NamedTuple):
    """What a model makes of some images.

    Attributes:
        labels: `[N]` class numbers; with several labels to an image, `[N, classes]` booleans.
        probabilities: `[N, classes]`.
        class_names: The name of each class number.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    class_names: list[str]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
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

    def batch_size_for(self, examples: Examples) -> int:
        """How many of `examples` to run at once."""
        train = self.settings.train
        size = max(1, train.batch_size // train.accumulate)
        if not current_target().is_cpu:
            return size
        # A batch that suited accelerators may not fit in memory.
        pixels = max(math.prod(np.shape(a)[:2]) for a in examples.make(0, None).values())
        return min(size, max(1, _CPU_BATCH_PIXELS // pixels))

    def predict(self, images: Any) -> Predictions:
        """Labels images that are in memory. They are resized as evaluation resizes them.

        Args:
            images: `[N, H, W]` or `[N, H, W, C]`, or a list of arrays or Pillow images.

        Returns:
            The `labels`, the `probabilities` and the `class_names`.
        """
        task, arrays = self.task, as_images(images)
        if not isinstance(task, LabellingTask):
            raise InputError(f"for {self.settings.task}, use the predict command on files")
        source = self.scaled(ArraySource("images", arrays, np.zeros(len(arrays), np.int32)))
        require_within_levels(source)
        examples, workers, parts = task.examples_of(source), self.settings.data.workers, []
        # Few sizes of batch occur, so that further calls compile nothing.
        size = min(self.batch_size_for(examples), 1 << (len(arrays) - 1).bit_length())
        for batch in in_padded_batches(examples, size, workers):
            parts.append(np.asarray(self._chances({"image": batch["image"]})["chances"]))
        chances = np.concatenate(parts)[: len(arrays)]
        return Predictions(task.decided(chances), chances, list(self.class_names))

    @functools.cached_property
    def _chances(self) -> Callable[[HostArrays], Batch]:
        assert isinstance(self.task, LabellingTask)
        return functools.partial(jax.jit(self.task.chances), jax.device_put(self.variables))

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


def _supply(model: ModelFunction | None, name: str, source: str | Path) -> None:
    """Registers the user's `model` under the stored `name`, which is never imported."""
    if model is not None:
        require(is_users(name), f"{source} holds a {name}, and not a model of your own")
        models.register(model, name)
    require(
        name in models.BACKBONES or not is_users(name),
        f"{source} holds your own model {name}, which is not imported unless you name it; "
        f"pass --config.model.name=MODULE:FUNCTION, or model= in Python",
    )


def load_run(workdir: str | Path, model: ModelFunction | None = None) -> Trained:
    """The model of the run in `workdir`, with its `scored_weights`."""
    run = RunFolder(workdir)
    settings, class_names = _for_this_machine(run.config()), run.record()["class_names"]
    _supply(model, settings.model.name, workdir)
    if before := run.record().get("origins", {}).get("model.name"):
        changed = has_changed(before, of_model(settings, len(class_names)))
        require(not changed, f"your model is not the {settings.model.name} that {workdir} trained")
    step, variables = scored_weights(run)
    task = _inference_task(settings, class_names)
    return Trained(settings, class_names, task, variables, run, step, scaling=run.scaling())


def load_weights(source: str, model: ModelFunction | None = None) -> Trained:
    """An export, or pretrained weights. Classes without names are known by their numbers."""
    card = models.read_card(source)
    described = card.name or card.unsupported
    require(described, f"{source} is neither a run folder nor weights with a config.json")
    _supply(model, card.name, source)
    architecture(source, card, "")
    if card.run_config:
        settings = _for_this_machine(from_dict(card.run_config))
    else:
        values = {"task": card.task, "model.name": "", "model.pretrained": source}
        settings = resolve(
            from_dict({**values, "data.source": "", **TASKS[card.task].for_hub_weights})
        )
    class_names = class_names_of(card, source)
    needs_head = issubclass(settings.task_class, LabellingTask)
    require(class_names or not needs_head, f"{source} has no head; fine-tune it first")
    task = _inference_task(settings, class_names)
    variables = load_tensors(task.model, read_tensors(source), source, jax.random.key(0))
    named = card.run_config is not None
    return Trained(
        settings, class_names, task, variables, named=named, scaling=card.scaling, weights=source
    )


def load_trained(source: str | Path, model: ModelFunction | None = None) -> Trained:
    """Opens a trained model.

    Args:
        source: A run's folder, an export, or a Hugging Face id.
        model: The function that made it, if it is a model of your own.

    Returns:
        The model, with its settings, its classes and `predict`.
    """
    return load_run(source, model) if RunFolder.is_one(source) else load_weights(str(source), model)
