"""Errors that the command line shows as one line, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A config, option or file that the user can correct."""


class Interrupted(Exception):
    """Training stopped on the signal `signal_number`, after saving at `step`."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"stopped and saved at step {step}; run the same command to go on")
        self.exit_code = 128 + signal_number


def require(condition: object, message: str) -> None:
    """Raises an `InputError` with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_choice(what: str, value: str, choices: Iterable[str], otherwise: str = "") -> None:
    """Refuses a `value` that is not among `choices`, and suggests a close one if there is one.

    Args:
        what: The name of the setting or of the kind of thing, for the message.
        value: What the user gave.
        choices: The values that are allowed.
        otherwise: A hint to give when none is close, in place of the list of choices.
    """
    choices = list(choices)
    if value in choices:
        return
    close = difflib.get_close_matches(str(value), choices, n=1, cutoff=0.75)
    listed = otherwise or f"choose from {', '.join(filter(None, choices))}"
    hint = f"did you mean {close[0]!r}?" if close else listed
    raise InputError(f"unknown {what} {value!r}; {hint}")


def require_fraction(what: str, value: float) -> None:
    """Refuses a `value` of the setting `what` that is below 0 or above 1."""
    require(0 <= value <= 1, f"{what} must be between 0 and 1, not {value}")


def require_positive(what: str, value: float) -> None:
    """Refuses a `value` of the setting `what` that is not above 0."""
    require(value > 0, f"{what} must be positive, not {value}")


def require_range(what: str, bounds: tuple[float, ...], most: float = float("inf")) -> None:
    """Refuses `bounds` of the setting `what` other than a pair with 0 < low <= high <= most."""
    limit = "" if most == float("inf") else f" <= {most}"
    require(
        len(bounds) == 2 and 0 < bounds[0] <= bounds[1] <= most,
        f"{what} must be (low, high) with 0 < low <= high{limit}, not {bounds}",
    )
