"""Errors that the command line shows as one line, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A config, option or file that the user can correct."""


class Interrupted(Exception):
    """Training stopped on a signal, after saving."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"stopped and saved at step {step}; run the same command to go on")
        self.exit_code = 128 + signal_number


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_choice(what: str, value: str, choices: Iterable[str], otherwise: str = "") -> None:
    choices = list(choices)
    if value in choices:
        return
    close = difflib.get_close_matches(str(value), choices, n=1, cutoff=0.75)
    listed = otherwise or f"choose from {', '.join(filter(None, choices))}"
    hint = f"did you mean {close[0]!r}?" if close else listed
    raise InputError(f"unknown {what} {value!r}; {hint}")


def require_fraction(what: str, value: float) -> None:
    require(0 <= value <= 1, f"{what} must be between 0 and 1, not {value}")


def require_positive(what: str, value: float) -> None:
    require(value > 0, f"{what} must be positive, not {value}")


def require_range(what: str, bounds: tuple[float, ...], most: float = float("inf")) -> None:
    limit = "" if most == float("inf") else f" <= {most}"
    require(
        len(bounds) == 2 and 0 < bounds[0] <= bounds[1] <= most,
        f"{what} must be (low, high) with 0 < low <= high{limit}, not {bounds}",
    )
