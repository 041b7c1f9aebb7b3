"""`gbgm train`."""

import os
from argparse import Namespace

from gbgm_jax.cli.options import format_scores, required_config, workdir
from gbgm_jax.config import read
from gbgm_jax.data.dataset import copies_in_words
from gbgm_jax.errors import require
from gbgm_jax.pictures.saving import save_figure
from gbgm_jax.train import train
from gbgm_jax.train.devices import is_lead_host
from gbgm_jax.train.hosts import join_hosts

_CURVES = "curves.png"


def run(arguments: Namespace) -> None:
    """Trains or resumes a run, on this host or on several."""
    config = required_config(arguments)
    if arguments.coordinator:
        join_hosts(arguments.coordinator, arguments.hosts, arguments.host_id)
    else:
        require(
            arguments.hosts is None and arguments.host_id is None, "--hosts needs --coordinator"
        )
    for key in arguments.overrides:
        require(not key.startswith("study."), f"{key} has no effect on train; it is for compare")
    folder = workdir(arguments)
    result = train(config, folder)
    if is_lead_host():
        settings = read(config)
        if not (folder / _CURVES).exists() and os.access(folder, os.W_OK):
            save_figure(result.curves(), folder / _CURVES)
        scores = format_scores(result["metrics"], settings.own)
        best = (
            f" (the best epoch ended at step {result['best_step']})"
            if "best_step" in result
            else ""
        )
        copies = copies_in_words(result.get("copies", 0))
        print(f"{folder}: step {result['step']}{best}, {scores}{f'; {copies}' * bool(copies)}")
