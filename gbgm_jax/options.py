"""Declaring options. The config's keys, its checks and the table in the docs come from these.

A section is a frozen dataclass of `Options`, and each field is a key. The string below a field
says what it means. A number may not be negative, unless it has a check of its own.
"""

import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Self

from gbgm_jax.errors import require, require_choice

Value = Any  # What a ConfigDict holds under a key. `Key.kind` says which type that is.
Values = Mapping[str, Value]  # By dotted key.
Check = Callable[[str, Value], None]  # Takes a key and its value, and raises an `InputError`.
Conditions = Mapping[str, Callable[[Value], bool]]  # A test for each of some other keys.
_GIVEN_BY_THE_TRAINER = ("valid", "prob")  # Arguments that get no key of their own.


def with_tuples(values: Values) -> dict[str, Value]:
    """`values` with each list as a tuple, which a module's attributes need to be hashable."""
    return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}


class Use(enum.Flag):
    """What the commands need to know about a key."""

    PLAIN = 0
    PATH = enum.auto()  # It may name a file, so it is made absolute, and left out of exports.
    FROM_WEIGHTS = enum.auto()  # Pretrained weights decide it, unless the config does.
    BY_TASK = enum.auto()  # Only a task that lists it in `takes` reads it.
    INCIDENTAL = enum.auto()  # It may change when a run is resumed.
    SHARED = enum.auto()  # A study's methods must agree on it, or scores would not be paired.
    EVAL = enum.auto()  # `eval` may change it for a trained model.
    PREDICT = enum.auto()  # So may `predict`.
    NAMES_EVAL = enum.auto()  # A value that `eval` is given goes into the name of its folder.


@dataclasses.dataclass(frozen=True)
class Key:
    """One option. `option` explains the fields."""

    kind: type
    default: Value
    check: Check | None = None
    use: Use = Use.PLAIN
    when: Conditions = dataclasses.field(default_factory=dict)
    or_when: Conditions = dataclasses.field(default_factory=dict)

    @property
    def initial(self) -> Value:
        """What a new config holds: None for a key that weights may decide."""
        return None if Use.FROM_WEIGHTS in self.use else self.default

    def switched_off_by(self, values: Values) -> str | None:
        """The key among `values` that leaves this one without effect, if there is one."""
        if self.or_when and not _unmet(self.or_when, values):
            return None
        return _unmet(self.when, values)


def _unmet(conditions: Conditions, values: Values) -> str | None:
    for name, holds in conditions.items():
        if values[name] is not None and not holds(values[name]):
            return name
    return None


def option[Default](
    default: Default,
    check: Check | None = None,
    *,
    use: Use = Use.PLAIN,
    when: Conditions | None = None,
    or_when: Conditions | None = None,
) -> Default:
    """A field of `Options` that needs more than a type and a default.

    Args:
        default: Its value unless the config sets it.
        check: Refuses a wrong value, as `one_of(...)` or `errors.require_fraction` do.
        use: What the commands need to know about it.
        when: It has an effect only while these keys pass these tests, such as `is_in(...)`.
        or_when: Or while these do.

    Returns:
        The dataclass field.
    """
    details = {"check": check, "use": use, "when": when or {}, "or_when": or_when or {}}
    return dataclasses.field(default=default, metadata=details)


def found_by(find: Callable[[], Mapping[str, Key]]) -> Values:
    """A field of `Options` for keys that a registry or a signature declares.

    Args:
        find: Gives the keys, by their names within the section.

    Returns:
        The dataclass field, which holds the values by those names.
    """
    return dataclasses.field(default_factory=dict, metadata={"find": find})


@dataclasses.dataclass(frozen=True)
class Options:
    """A section of the config. A field that is itself `Options` is a section within it."""

    @classmethod
    def declared(cls, prefix: str = "") -> dict[str, Key]:
        """The section's keys, each under its dotted name with `prefix` in front."""
        keys: dict[str, Key] = {}
        annotations = _annotations(cls)
        for field in dataclasses.fields(cls):
            if "find" in field.metadata:
                keys |= {prefix + name: key for name, key in field.metadata["find"]().items()}
            elif isinstance(field.default, Options):
                keys |= field.default.declared(f"{prefix}{field.name}.")
            elif field.default is not dataclasses.MISSING:
                kind = _kind(annotations[field.name])
                keys[prefix + field.name] = Key(kind, field.default, **field.metadata)
        return keys

    @classmethod
    def read(cls, values: Values, prefix: str = "", /, **given: object) -> Self:
        """The section as `values` have it under `prefix`. Fields with no default are `given`."""
        for field in dataclasses.fields(cls):
            if "find" in field.metadata:
                names = field.metadata["find"]()
                given[field.name] = {name: values[prefix + name] for name in names}
            elif isinstance(field.default, Options):
                given[field.name] = field.default.read(values, f"{prefix}{field.name}.")
            elif field.default is not dataclasses.MISSING:
                given[field.name] = values[prefix + field.name]
        return cls(**given)


def keys_of(function: Callable[..., object], when: Conditions, prefix: str = "") -> dict[str, Key]:
    """A key for each keyword-only argument of a `function`, with an effect only `when`."""
    keys = {}
    for name, argument in inspect.signature(function).parameters.items():
        if argument.kind is argument.KEYWORD_ONLY and name not in _GIVEN_BY_THE_TRAINER:
            kind = _kind(argument.annotation)
            keys[prefix + name] = Key(kind, argument.default, _checked_by_its_function, when=when)
    return keys


def _checked_by_its_function(name: str, value: Value) -> None:
    pass


_annotations: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _kind(annotation: Any) -> type:
    """`tuple[int, int] | None` is a `tuple`."""
    if typing.get_origin(annotation) in (types.UnionType, typing.Union):
        annotation = typing.get_args(annotation)[0]
    return typing.get_origin(annotation) or annotation


def one_of(*choices: str) -> Check:
    """A check that a value is among `choices`."""
    return lambda name, value: require_choice(name, value, choices)


def below_one(name: str, value: float) -> None:
    """A check that the key `name` has a `value` from 0 to below 1."""
    require(0 <= value < 1, f"{name} must be from 0 to below 1, not {value}")


def is_in(*allowed: Value) -> Callable[[Value], bool]:
    """A condition that a key has one of the `allowed` values."""
    return lambda value: value in allowed


def is_not(excluded: Value) -> Callable[[Value], bool]:
    """A condition that a key has any value but the `excluded` one."""
    return lambda value: value != excluded


def is_users(name: str) -> bool:
    """Whether `name` is a `module:function`."""
    return ":" in name
