"""Flags that several commands read in the same way."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config import base_config, flatten, from_dict, override
from gbgm_jax.config.loading import bundled_configs, config_name, load_config
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.data import Examples
from gbgm_jax.data.layouts.tree import image_paths
from gbgm_jax.errors import require
from gbgm_jax.models import Classifier
from gbgm_jax.options import Use, is_users
from gbgm_jax.progress import say
from gbgm_jax.tasks import TaskOptions
from gbgm_jax.tasks.builders import users_function
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.evaluation import Evaluator, Statistics
from gbgm_jax.train.origins import FUNCTION_KEYS
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trained import Trained, load_trained
from gbgm_jax.trees import Variables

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


def require_named(config: ConfigDict, arguments: Namespace) -> None:
    """Refuses a stored `config` that would import code which this command does not name."""
    values, keys = flatten(config.to_dict()), ("model.name", *FUNCTION_KEYS)
    names = [values[key] for key in keys] + re.split("[,+@]", values["study.methods"])
    for own in (values["study.custom"] or {}).values():
        names += [own[key] for key in keys if key in own]
    names += [str(value) for swept in (values["study.sweep"] or {}).values() for value in swept]
    names += map(str, (values["study.chosen"] or {}).values())
    given = set(re.findall(r"[\w.]+:\w+", " ".join(arguments.overrides.values())))
    for name in sorted(
        {name.strip() for name in names} - given - set(values["study.custom"] or ())
    ):
        require(
            not is_users(name) or name.startswith("gbgm_jax.masks:"),
            f"{arguments.workdir} needs your own code {name}, which is not imported unless you "
            "name it; pass the --config or the flag that did",
        )


def workdir(arguments: Namespace) -> Path:
    """`--workdir`, or else the default folder for `--config`."""
    require(arguments.workdir or arguments.config, "pass --workdir, the folder of a run")
    return arguments.workdir or Path("runs", config_name(arguments.config))


def trained_model(arguments: Namespace, use: Use = Use.PLAIN, also: Sequence[str] = ()) -> Trained:
    """The model that the flags name. They may change the keys of this `use`, and `also` those."""
    require(not (arguments.weights and arguments.workdir), "pass --workdir or --weights, not both")
    # The config may also register a backbone or a task of the user's own.
    named = load_config(arguments.config).model.name if arguments.config else ""
    named, model = arguments.overrides.get("model.name", named), None
    if is_users(named):
        model = users_function(named)
        arguments.overrides.pop("model.name", None)  # Her function may have moved since.
    if not arguments.weights:
        require(workdir(arguments).is_dir(), f"{workdir(arguments)} is not a folder")
    trained = load_trained(arguments.weights or workdir(arguments), model)
    before = from_dict(trained.settings.values)
    after = override(from_dict(trained.settings.values), arguments.overrides)
    keys, free = declared_keys(), (*also, *_OF_THE_MACHINE)
    for name in arguments.overrides:
        key = name if name in keys else name.rpartition(".")[0]  # As in `model.options.depth`.
        may_change = key in free or keys[key].use & use
        require(may_change or before[key] == after[key], f"{name} is fixed once a model is trained")
    trained = trained.with_overrides(arguments.overrides)
    trained.settings.refuse_idle(spared=free)
    return trained


def require_classifier(trained: Trained) -> None:
    """Refuses a `trained` model that does not sort whole images into classes."""
    require(
        isinstance(trained.task.model, Classifier) and trained.class_names,
        f"this command needs a classifier, not a model for {trained.settings.task}",
    )
    require(
        not trained.task.model.backbone.plain().is_users,
        "this command looks inside a model's stages, which your own model does not have",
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
    devices, workers = Devices.first(trained.settings.train.devices), trained.settings.data.workers
    batch_size = trained.batch_size_for(examples)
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
