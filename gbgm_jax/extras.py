"""Importing a library that only an extra installs."""

import importlib
from types import ModuleType

from gbgm_jax.errors import InputError


class MissingExtraError(InputError):
    """The install lacks a library. Code that passes over bad files must let this error through."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Imports `module`, or raises a `MissingExtraError` that says in one line what to install.

    Args:
        module: The name to import.
        extra: The extra in pyproject.toml that installs it.
        purpose: What needs it, as the start of a sentence: "reading a TFDS set".
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {error.name}: run `pip install '.[{extra}]'` in the project's folder"
        ) from error
