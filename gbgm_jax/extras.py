"""Importing a library that only an extra installs."""

import importlib
from types import ModuleType

from gbgm_jax.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports `module`, or says in one line that `purpose` needs the package's `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}: run `pip install '.[{extra}]'` in the project's folder"
        ) from error
