"""`gbgm compare`."""

import contextlib
import os
import re
from argparse import Namespace
from pathlib import Path

from gbgm_jax.cli.gpus import own_gpus
from gbgm_jax.cli.options import require_named, required_config
from gbgm_jax.config import override
from gbgm_jax.config.loading import config_name
from gbgm_jax.errors import require
from gbgm_jax.progress import say
from gbgm_jax.study import compare, sweep
from gbgm_jax.study.plan import saved_config
from gbgm_jax.study.reports import findings_in_markdown


def run(arguments: Namespace) -> None:
    """Runs a study, or a shard of it, and prints its table."""
    if arguments.workdir and not arguments.config:
        config = override(saved_config(arguments.workdir), arguments.overrides)
        if not arguments.report_only:
            require_named(config, arguments)
    else:
        config = required_config(arguments)
    folder = arguments.workdir or Path("runs", f"{config_name(arguments.config)}-study")
    shard = _shard(arguments.shard)
    sharing = shard[1] > 1 and not arguments.report_only
    with own_gpus(config.train.devices or 1) if sharing else contextlib.nullcontext():
        summary = compare(
            config,
            folder,
            shard=shard,
            report_only=arguments.report_only,
            flags=arguments.overrides,
        )
    print(findings_in_markdown(summary))
    if summary.settings.data.tuning and not config.data.tuning:
        folder /= sweep.FOLDER
        say("the sweep has runs left; run this again once the other shards have ended")
    print(folder / "report.html")
    failed = sum(bool(outcome.failure) for outcome in summary.outcomes)
    require(not failed, f"{failed} of {len(summary.outcomes)} runs failed; the report names them")


def _shard(text: str | None) -> tuple[int, int]:
    if text is None and "SLURM_ARRAY_TASK_ID" in os.environ:
        place, first, last = (
            int(os.environ[f"SLURM_ARRAY_TASK_{k}"]) for k in ("ID", "MIN", "MAX")
        )
        count = int(os.environ["SLURM_ARRAY_TASK_COUNT"])
        require(count == last - first + 1, "the Slurm array has gaps; pass --shard=I/N")
        return place - first, count
    match = re.fullmatch(r"(\d+)/(\d+)", text or "0/1")
    require(
        match and int(match[1]) < int(match[2]), f"--shard must be I/N with I below N, not {text}"
    )
    assert match is not None
    return int(match[1]), int(match[2])
