"""Setting a config's keys, from flags or from stored values."""

import ast
import contextlib
import math

from ml_collections import ConfigDict

from gbgm_jax.config.base import ARGUMENTS, base_config, chosen_values, flatten, forget, locate
from gbgm_jax.config.settings import check_task, declared_keys, idle_keys
from gbgm_jax.errors import require, require_choice
from gbgm_jax.options import Key, Value, Values, with_tuples
from gbgm_jax.train.options import IN_STEPS

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    tuple: "like (1,2)",
    dict: "a dict",
}


def override(config: ConfigDict, overrides: Values) -> ConfigDict:
    """Sets keys in place. They may switch off what was set earlier, as `mask.name=none` does.

    Args:
        config: From `base_config` or `load_config`.
        overrides: Values by dotted key. Text is parsed as the key's type.

    Returns:
        `config`.
    """
    idle_before = idle_keys(flatten(config.to_dict()))
    _assign(config, overrides)
    switched_off = idle_keys(flatten(config.to_dict())).keys() - idle_before.keys()
    forget(config, switched_off - overrides.keys() - {key.rpartition(".")[0] for key in overrides})
    return config


def from_dict(values: Values) -> ConfigDict:
    """Makes a config of stored values.

    Args:
        values: By dotted key, or as a dict for each section. Missing keys keep their defaults.

    Returns:
        A config in which no key counts as set by the user, so that none is refused as idle.
    """
    if "task" in values:  # Before its section is taken for unknown keys.
        check_task("task", values["task"])
    config = base_config()
    _assign(config, flatten(values))
    forget(config, declared_keys())
    return config


def checked_copy(config: ConfigDict) -> ConfigDict:
    """A copy of `config` with every key, and only known ones. What the user set stays hers."""
    copy = from_dict(config.to_dict())
    _assign(copy, chosen_values(config))
    return copy


def _assign(config: ConfigDict, values: Values) -> None:
    keys = declared_keys()
    for dotted, value in values.items():
        parent, _, argument = dotted.rpartition(".")
        if parent in ARGUMENTS:
            section, name = locate(config, parent)
            dotted, value = parent, {**(section[name] or {}), argument: _literal(value)}
        if dotted not in keys:
            namesakes = [key for key in keys if key.endswith("." + dotted.rpartition(".")[2])]
            hint = f"did you mean {' or '.join(namesakes[:3])}?"
            require_choice("config key", dotted, keys, hint if namesakes else "see docs/configs.md")
        section, name = locate(config, dotted)
        section[name] = _typed(dotted, value, keys[dotted])
    for in_epochs, in_steps in IN_STEPS.items():
        if in_epochs in values and in_steps not in values:
            section, name = locate(config, in_steps)
            section[name] = 0


def _literal(value: Value) -> Value:
    """Text as the number, tuple or truth value that it spells, if it spells one."""
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(value.capitalize() if value.lower() in _BOOLEANS else value)
    return value


def _typed(name: str, given: Value, key: Key) -> Value:
    value, kind = given, key.kind
    if isinstance(value, str) and kind is not str:
        with contextlib.suppress(KeyError, ValueError, SyntaxError):
            value = _BOOLEANS[value.lower()] if kind is bool else ast.literal_eval(value)
    if value is None and key.initial is None:
        return None
    if kind is float and type(value) is int:
        value = float(value)
    if kind is tuple and isinstance(value, list | tuple):
        fits = all(isinstance(item, int | float) for item in value)
        value = tuple(value)
    elif kind is float:
        fits = isinstance(value, float) and math.isfinite(value)
    else:
        fits = type(value) is kind
    require(fits, f"{name} must be {_KINDS.get(kind, 'text')}, not {given!r}")
    if name in ARGUMENTS:  # JSON gives lists back, and a compiled function needs tuples.
        return with_tuples(value)
    return value
