"""The ConfigDict of all declared keys, which remembers those that its user has set."""

from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from gbgm_jax.config.settings import declared_keys
from gbgm_jax.options import Value, Values

# Dicts whose keys the user chooses. The first ones hold the arguments of her own functions.
ARGUMENTS = ("mask.options", "mix.options", "model.options")
_FREE_FORM = (*ARGUMENTS, "study.custom", "study.paper", "study.sweep", "study.chosen")


class _Section(ConfigDict):
    """`_chosen` holds the names that were assigned. It is set directly, so as not to be a key."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.__dict__["_chosen"] = set()
        super().__init__(*arguments, **options)

    def __setitem__(self, name: str, value: Value) -> None:
        super().__setitem__(name, value)
        self._chosen.add(name)

    def __setstate__(self, state: Values) -> None:
        super().__setstate__(state)  # It assigns every key of a copy.
        self.__dict__["_chosen"] = set(state["_chosen"])


def base_config() -> ConfigDict:
    """The config that every recipe starts from.

    Returns:
        Every key at its default, locked so that a mistyped key is an error.
    """
    config, keys = _Section(), declared_keys()
    for dotted, key in keys.items():
        *path, name = dotted.split(".")
        section = config
        for part in path:
            if part not in section:
                section[part] = _Section(convert_dict=False)
            section = section[part]
        section[name] = placeholder(key.kind) if key.initial is None else key.initial
    forget(config, keys)
    return config.lock()


def flatten(values: Values, prefix: str = "") -> dict[str, Value]:
    """Turns nested values into flat ones.

    Args:
        values: A dict for each section, as `config.to_dict()` gives.
        prefix: Goes before each key.

    Returns:
        The values by dotted key, with tuples for lists.
    """
    flat: dict[str, Value] = {}
    for name, value in values.items():
        if isinstance(value, dict) and prefix + name not in _FREE_FORM:
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = tuple(value) if isinstance(value, list) else value
    return flat


def locate(config: ConfigDict, dotted: str) -> tuple[ConfigDict, str]:
    """The section of `config` that holds a `dotted` key, and the key's name in it."""
    path, _, name = dotted.rpartition(".")
    return (config[path] if path else config), name


def chosen_values(config: ConfigDict) -> Values:
    """What the user has set in `config`. In a plain ConfigDict, that is all but the defaults."""
    keys, chosen = declared_keys(), {}
    for dotted, value in flatten(config.to_dict()).items():
        section, name = locate(config, dotted)
        if isinstance(section, _Section):
            is_chosen = name in section._chosen
        else:
            is_chosen = value != keys[dotted].initial
        if is_chosen:
            chosen[dotted] = value
    return chosen


def forget(config: ConfigDict, keys: Iterable[str]) -> None:
    """Counts the values of `keys` as a recipe's, which may be without effect, and not a user's."""
    for dotted in keys:
        section, name = locate(config, dotted)
        if isinstance(section, _Section):
            section._chosen.discard(name)
