"""Importing a library that only an extra installs."""

import contextlib
import importlib
from collections.abc import Iterator
from types import ModuleType

from gbgm_jax.errors import InputError


class MissingExtraError(InputError):
    """The install lacks a library."""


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


@contextlib.contextmanager
def passing_over_bad_files() -> Iterator[None]:
    """Suppresses an `InputError`, unless it is for a missing extra."""
    try:
        yield
    except MissingExtraError:
        raise
    except InputError:
        pass
