"""The one ConfigDict that users see, and the typed settings that are read from it."""

from gbgm_jax.config.base import base_config, flatten
from gbgm_jax.config.loading import load_config
from gbgm_jax.config.overriding import from_dict, override
from gbgm_jax.config.reading import read, resolve
from gbgm_jax.config.settings import Settings

__all__ = [
    "Settings",
    "base_config",
    "flatten",
    "from_dict",
    "load_config",
    "override",
    "read",
    "resolve",
]
