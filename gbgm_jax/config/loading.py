"""Config files, overrides, and the flat form in which configs are compared."""

import ast
import contextlib
import inspect
import math
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from gbgm_jax.config.base import base_config
from gbgm_jax.errors import InputError, require, require_choice

_PACKAGE = Path(__file__).parents[1]
_FREE_FORM = ("study.custom", "study.paper")  # Dicts whose keys the user chooses.
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    tuple: "like (1,2)",
    dict: "a dict",
}


def bundled_configs() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    folder = (
        _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    )
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def config_name(spec: str) -> str:
    """`configs/a.py:b,c` is called `a-b-c`."""
    file, _, arguments = spec.partition(":")
    return "-".join([Path(file).stem, *(Path(a).name for a in arguments.split(",") if a)])


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Loads `NAME` or `PATH.py`, with any `:arg,arg` for its `get_config`, then overrides it."""
    file, _, text = spec.partition(":")
    path, bundled = Path(file), bundled_configs()
    if not path.is_file():
        require(path.parent in (Path(), Path("configs")), f"the config file {file} does not exist")
        require_choice("config", path.stem, bundled)
        path = bundled[path.stem]
    require(path.suffix == ".py", f"{path} is not a Python config file")
    arguments = text.split(",") if text else []
    try:
        build = runpy.run_path(str(path))["get_config"]
        inspect.signature(build).bind(*arguments)
        config = build(*arguments)
    except InputError:
        raise
    except Exception as error:  # The file is the user's own code, and may fail in any way.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else str(path)
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    require(isinstance(config, ConfigDict), f"get_config in {path} must return the config")
    return override(from_dict(config.to_dict()), overrides or {})


def from_dict(values: Mapping[str, Any]) -> ConfigDict:
    """A config from nested values; keys that they lack keep their defaults."""
    return override(base_config(), flatten(values))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and prefix + key not in _FREE_FORM:
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = tuple(value) if isinstance(value, list) else value
    return flat


def override(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Sets dotted keys in place. Text is parsed as the key's type."""
    keys = list(flatten(config.to_dict()))
    for key, value in overrides.items():
        if key not in keys:
            options = [known for known in keys if known.endswith("." + key.rpartition(".")[2])]
            hint = f"did you mean {' or '.join(options[:3])}?" if options else "see docs/configs.md"
            require_choice("config key", key, keys, otherwise=hint)
        *sections, name = key.split(".")
        section = config[".".join(sections)] if sections else config
        section[name] = _typed(key, value, section.get_type(name))
    return config


def _typed(key: str, value: Any, kind: type) -> Any:
    given = value
    if isinstance(value, str) and kind is not str:
        with contextlib.suppress(KeyError, ValueError, SyntaxError):
            value = _BOOLEANS[value.lower()] if kind is bool else ast.literal_eval(value)
    if value is None and flatten(base_config().to_dict())[key] is None:
        return None
    if kind is float and type(value) is int:
        value = float(value)
    if kind is tuple and isinstance(value, list | tuple):
        fits = all(isinstance(item, int | float) for item in value)
        value = tuple(value)
    else:
        fits = type(value) is kind or (kind is float and isinstance(value, float))
        fits = fits and (kind is not float or math.isfinite(value))
    require(fits, f"{key} must be {_KINDS.get(kind, 'text')}, not {given!r}")
    return value
