"""`gbgm check`."""

import dataclasses
from argparse import Namespace

from gbgm_jax.analysis.inspection import inspect_dataset
from gbgm_jax.cli.options import optional_config
from gbgm_jax.config import read
from gbgm_jax.data import open_dataset
from gbgm_jax.errors import require


def run(arguments: Namespace) -> None:
    """Prints what a data set holds, and fails if training would stop at one of its images."""
    if arguments.source:
        arguments.overrides["data.source"] = arguments.source
    require(
        arguments.config or arguments.workdir or "data.source" in arguments.overrides,
        "name a folder, a CSV or a --config",
    )
    settings = read(optional_config(arguments))
    settings.refuse_idle(spared=("mask.", "model.maskanynet."))  # They may be meant for a study.
    task, data = settings.task_class, settings.data
    dataset = open_dataset(dataclasses.replace(data, skip_unreadable=False), task.list_splits)
    inspection = inspect_dataset(dataset, task, data.workers)
    print(inspection.report(arguments.all))
    require(
        data.skip_unreadable or not inspection.unreadable,
        "training would stop at an unreadable image; remove them, or set data.skip_unreadable=true",
    )
