"""Flags that several commands read in the same way."""

import math
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.config import base_config, check_config, flatten, override
from gbgm_jax.config.loading import bundled_configs, config_name, load_config
from gbgm_jax.data.layouts.folders import image_paths
from gbgm_jax.data.loader import Examples
from gbgm_jax.errors import require
from gbgm_jax.progress import say
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trained import Trained, load_trained
from gbgm_jax.trees import Variables

_CPU_BATCH_PIXELS = 1 << 19


def required_config(arguments: Namespace) -> ConfigDict:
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
    require(arguments.workdir or arguments.config, "pass --workdir, the folder of a run")
    return arguments.workdir or Path("runs", config_name(arguments.config))


def trained_model(arguments: Namespace, settable: Sequence[str] = ()) -> Trained:
    """The model that the flags name. Only `settable` keys, and those of no effect, may change."""
    require(not (arguments.weights and arguments.workdir), "pass --workdir or --weights, not both")
    if arguments.config:
        load_config(arguments.config)  # It may register a backbone of the user's own.
    if not arguments.weights:
        require(workdir(arguments).is_dir(), f"{workdir(arguments)} is not a folder")
    trained = load_trained(arguments.weights or workdir(arguments))
    before = flatten(trained.config.to_dict())
    after = flatten(override(trained.config, arguments.overrides).to_dict())
    allowed = (*settable, "data.workers", "train.batch_size", "train.devices", "train.dtype")
    for key in arguments.overrides:
        require(
            key in allowed or before[key] == after[key], f"{key} is fixed once a model is trained"
        )
    check_config(trained.config)
    return trained.rebuilt()


def require_classifier(trained: Trained) -> None:
    task = trained.config.task
    require(task == "classification", f"this command needs a classifier, not a model for {task}")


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


def evaluator(trained: Trained, examples: Examples) -> tuple[Evaluator, Variables]:
    """An evaluator for `examples`, and the model's variables on the devices."""
    config = trained.config
    devices = Devices.first(config.train.devices)
    batch_size = max(1, config.train.batch_size // config.train.accumulate)
    if devices.target.is_cpu:  # A batch that suited accelerators may not fit in memory.
        pixels = max(math.prod(np.shape(a)[:2]) for a in examples.make(0, None).values())
        batch_size = min(batch_size, max(1, _CPU_BATCH_PIXELS // pixels))
    score = Evaluator(
        trained.task.statistics, examples, devices, batch_size, workers=config.data.workers
    )
    return score, devices.replicate(trained.variables)


def images_to_draw(arguments: Namespace) -> list[str]:
    paths = image_paths(arguments.paths)
    if len(paths) > arguments.count:
        say(f"drawing the first {arguments.count} of {len(paths):,} images; see --count")
    return paths[: arguments.count]


def format_scores(scores: dict[str, float]) -> str:
    parts = [
        f"{name} {value}" if isinstance(value, int) else f"{name} {value:.4f}"
        for name, value in scores.items()
    ]
    if "psnr" in scores and "lpips" not in scores:
        parts.append("lpips unavailable (set reconstruction.lpips)")
    return ", ".join(parts)
