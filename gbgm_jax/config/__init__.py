"""The base config, and loading config files over it."""

from gbgm_jax.config.base import base_config
from gbgm_jax.config.checks import check_config
from gbgm_jax.config.loading import flatten, from_dict, load_config, override

__all__ = ["base_config", "check_config", "flatten", "from_dict", "load_config", "override"]
