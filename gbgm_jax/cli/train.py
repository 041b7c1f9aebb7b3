"""`gbgm train`."""

from argparse import Namespace

from gbgm_jax.cli.options import format_scores, required_config, workdir
from gbgm_jax.train import train
from gbgm_jax.train.devices import is_lead_host


def run(arguments: Namespace) -> None:
    config = required_config(arguments)
    folder = workdir(arguments)
    result = train(config, folder)
    if is_lead_host():
        print(f"{folder}: step {result['step']}, {format_scores(result['metrics'])}")
