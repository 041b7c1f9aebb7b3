"""Methods x seeds, and an honest verdict on them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbgm_jax.study.runner import compare

__all__ = ["compare"]


def __getattr__(name: str) -> object:
    # On first use, since `compare` needs the config, and the config needs this package's options.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module("gbgm_jax.study.runner"), name)
