"""Flags that several commands read in the same way."""

import math
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.config import base_config, from_dict, override
from gbgm_jax.config.loading import bundled_configs, config_name, load_config
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.data import Examples
from gbgm_jax.data.layouts.tree import image_paths
from gbgm_jax.errors import require
from gbgm_jax.models import Classifier
from gbgm_jax.options import Use
from gbgm_jax.progress import say
from gbgm_jax.tasks import TaskOptions
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator, Statistics
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trained import Trained, load_trained
from gbgm_jax.trees import Variables

_CPU_BATCH_PIXELS = 1 << 19
_USUAL_COUNT = 8
_OF_THE_MACHINE = ("data.workers", "train.batch_size", "train.devices", "train.dtype")


def required_config(arguments: Namespace) -> ConfigDict:
    """From `--config`, with the flags' overrides."""
    require(arguments.config, f"pass --config, a file or one of: {', '.join(bundled_configs())}")
    return load_config(arguments.config, arguments.overrides)


def optional_config(arguments: Namespace) -> ConfigDict:
    """From `--config`, or else from the run in `--workdir`, or else the defaults."""
    if arguments.config:
        return required_config(arguments)
    of_run = arguments.workdir and RunFolder.is_one(arguments.workdir)
    return override(
        RunFolder(arguments.workdir).config() if of_run else base_config(), arguments.overrides
    )


def workdir(arguments: Namespace) -> Path:
    """`--workdir`, or else the default folder for `--config`."""
    require(arguments.workdir or arguments.config, "pass --workdir, the folder of a run")
    return arguments.workdir or Path("runs", config_name(arguments.config))


def trained_model(arguments: Namespace, use: Use = Use.PLAIN, also: Sequence[str] = ()) -> Trained:
    """The model that the flags name. They may change the keys of this `use`, and `also` those."""
    require(not (arguments.weights and arguments.workdir), "pass --workdir or --weights, not both")
    if arguments.config:
        load_config(arguments.config)  # It may register a backbone or a task of the user's own.
    if not arguments.weights:
        require(workdir(arguments).is_dir(), f"{workdir(arguments)} is not a folder")
    trained = load_trained(arguments.weights or workdir(arguments))
    before = from_dict(trained.settings.values)
    after = override(from_dict(trained.settings.values), arguments.overrides)
    keys, free = declared_keys(), (*also, *_OF_THE_MACHINE)
    for name in arguments.overrides:
        may_change = name in free or keys[name].use & use
        require(
            may_change or before[name] == after[name], f"{name} is fixed once a model is trained"
        )
    trained = trained.with_overrides(arguments.overrides)
    trained.settings.refuse_idle(spared=free)
    return trained


def require_classifier(trained: Trained) -> None:
    """Refuses a `trained` model that does not sort whole images into classes."""
    require(
        isinstance(trained.task.model, Classifier) and trained.class_names,
        f"this command needs a classifier, not a model for {trained.settings.task}",
    )


def model_labels(arguments: Namespace, first: Trained) -> dict[str, Trained]:
    """The model, and any that it is shown `--against`, by the labels of their rows."""

    def label(source: str | Path, prefix: str = "") -> str:
        # Padded, so that a run called `image` does not replace the row of images.
        return f" {prefix}{Path(source).resolve().name[:20]} "

    source = arguments.weights or workdir(arguments)
    if not arguments.against:
        return {label(source): first}
    second = load_trained(arguments.against)
    return {label(source, "A: "): first, label(arguments.against, "B: "): second}


def evaluator(
    trained: Trained, examples: Examples, function: Statistics | None = None
) -> tuple[Evaluator, Variables]:
    """An evaluator for `examples`, and the model's variables on the devices.

    It runs the task's `statistics`, unless another `function` is given.
    """
    train, workers = trained.settings.train, trained.settings.data.workers
    devices = Devices.first(train.devices)
    batch_size = max(1, train.batch_size // train.accumulate)
    if devices.target.is_cpu:  # A batch that suited accelerators may not fit in memory.
        pixels = max(math.prod(np.shape(a)[:2]) for a in examples.make(0, None).values())
        batch_size = min(batch_size, max(1, _CPU_BATCH_PIXELS // pixels))
    function = function or trained.task.statistics
    score = Evaluator(function, examples, devices, batch_size, workers=workers)
    return score, devices.replicate(trained.variables)


def count_to_draw(arguments: Namespace) -> int:
    """`--count`, or its default."""
    return arguments.count or _USUAL_COUNT


def images_to_draw(arguments: Namespace) -> list[str]:
    """The first `--count` of the images that the flags name."""
    paths, count = image_paths(arguments.paths), count_to_draw(arguments)
    if len(paths) > count:
        say(f"drawing the first {count} of {len(paths):,} images; see --count")
    return paths[:count]


def format_scores(scores: dict[str, float], options: TaskOptions) -> str:
    """`scores` on one line, with any remarks from the task's `options`."""
    parts = [
        f"{name} {value}" if isinstance(value, int) else f"{name} {value:.4f}"
        for name, value in scores.items()
    ]
    return ", ".join(parts + options.score_notes())
