"""Flags that several commands read in the same way."""

from argparse import Namespace
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax.config.loading import bundled_configs, config_name, load_config
from gbgm_jax.errors import require


def required_config(arguments: Namespace) -> ConfigDict:
    require(arguments.config, f"pass --config, a file or one of: {', '.join(bundled_configs())}")
    return load_config(arguments.config, arguments.overrides)


def workdir(arguments: Namespace) -> Path:
    require(arguments.workdir or arguments.config, "pass --workdir, the folder of a run")
    return arguments.workdir or Path("runs", config_name(arguments.config))


def format_scores(scores: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {value}" if isinstance(value, int) else f"{name} {value:.4f}"
        for name, value in scores.items()
    )
