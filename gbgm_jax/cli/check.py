"""`gbgm check`."""

from argparse import Namespace

from gbgm_jax.analysis.inspection import inspect_dataset
from gbgm_jax.cli.options import optional_config
from gbgm_jax.config import check_config
from gbgm_jax.errors import require
from gbgm_jax.tasks.splits import open_for


def run(arguments: Namespace) -> None:
    if arguments.source:
        arguments.overrides["data.source"] = arguments.source
    require(
        arguments.config or arguments.workdir or "data.source" in arguments.overrides,
        "name a folder, a CSV or a --config",
    )
    config = optional_config(arguments)
    check_config(config)
    skipping, config.data.skip_unreadable = config.data.skip_unreadable, False
    inspection = inspect_dataset(open_for(config.data, config.task), config.data.workers)
    print(inspection.report(arguments.all))
    require(
        skipping or not inspection.unreadable,
        "training would stop at an unreadable image; remove them, or set data.skip_unreadable=true",
    )
