"""`gbgm check`."""

import dataclasses
from argparse import Namespace
from pathlib import Path

from gbgm_jax.analysis.inspection import inspect_dataset
from gbgm_jax.cli.options import optional_config
from gbgm_jax.config import Settings, read
from gbgm_jax.data import open_dataset
from gbgm_jax.data.datasets import is_tfds
from gbgm_jax.data.layouts.kinds import MASKS, kind_of
from gbgm_jax.errors import require
from gbgm_jax.tasks import TASKS


def run(arguments: Namespace) -> None:
    """Prints what a data set holds, and fails if training would stop at one of its images."""
    if arguments.source:
        arguments.overrides["data.source"] = arguments.source
    require(
        arguments.config or arguments.workdir or "data.source" in arguments.overrides,
        "name a folder, a CSV or a --config",
    )
    settings = read(optional_config(arguments))
    if not (arguments.config or arguments.workdir or "task" in arguments.overrides):
        arguments.overrides["task"] = _task_for(settings)
        settings = read(optional_config(arguments))
    # These may be meant for a study.
    settings.refuse_idle(spared=("mask.", "mix.", "augment.randaugment.", "model.maskanynet."))
    task, data = settings.task_class, settings.data
    dataset = open_dataset(dataclasses.replace(data, skip_unreadable=False), task.list_splits)
    print(dataset.summary, flush=True)
    inspection = inspect_dataset(dataset, task, data.workers)
    print(inspection.report(arguments.all))
    require(
        data.skip_unreadable or not inspection.unreadable,
        "training would stop at an unreadable image; remove them, or set data.skip_unreadable=true",
    )


def _task_for(settings: Settings) -> str:
    """The task that reads the data, told from their files. It says which config to use."""
    source = settings.data.source
    if is_tfds(source) or not Path(source).is_absolute():
        return settings.task
    kind = MASKS if settings.given["data.masks"] else kind_of(settings.data)
    name, task = next((name, task) for name, task in TASKS.items() if task.reads == kind)
    print(f"{source} holds {kind}, which the {name} task reads: --config={task.suggested_config}")
    return name
