"""The one trainer, for every task."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbgm_jax.train.launch import train

__all__ = ["train"]


def __getattr__(name: str) -> object:
    # On first use, since `train` needs the config, and the config needs this package's options.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("gbgm_jax.train.launch"), name)
