"""python -m tools.config_table: writes the table in docs/configs.md from the declared options."""

import ast
import dataclasses
import inspect
import itertools
import textwrap
from collections.abc import Iterator
from pathlib import Path

from gbgm_jax.config import Settings
from gbgm_jax.options import Key, Options, Use
from gbgm_jax.tasks import TASKS

PAGE = Path(__file__).parents[1] / "docs/configs.md"
_HEADER = "| Key | Default | Meaning |\n| --- | --- | --- |\n"


def _meanings(section: type[Options]) -> dict[str, str]:
    """The string below each field, with those of the base classes."""
    meanings = {}
    for owner in reversed(section.__mro__[:-1]):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        assert isinstance(definition, ast.ClassDef)
        for field, below in itertools.pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                text = ast.literal_eval(below.value)
                meanings[ast.unparse(field.target)] = " ".join(text.split())
    return meanings


def _default(key: Key) -> str:
    value = str(key.default).lower() if key.kind is bool else str(key.default)
    shown = "" if key.default in (None, "") else f"`{value}`"
    return f"The weights', or {shown}" if Use.FROM_WEIGHTS in key.use else shown


def _rows(section: type[Options], prefix: str) -> Iterator[str]:
    meanings, keys = _meanings(section), section.declared()
    for field in dataclasses.fields(section):
        if field.name in keys:
            key = keys[field.name]
            yield f"| `{prefix}{field.name}` | {_default(key)} | {meanings[field.name]} |\n"
        elif "find" in field.metadata:
            yield f"| `{prefix}*` | The function's | {meanings[field.name]} |\n"
    for field in dataclasses.fields(section):
        if isinstance(field.default, Options):
            yield from _rows(type(field.default), f"{prefix}{field.name}.")


def updated_page() -> str:
    """The page with today's table, which is the last thing on it."""
    rows = list(_rows(Settings, ""))
    for name, task in TASKS.items():
        rows += _rows(task.options_class, f"{name}.")
    return PAGE.read_text().partition(_HEADER)[0] + _HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
