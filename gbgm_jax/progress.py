"""Progress bars and messages, on standard error."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(description: str, **options: Any) -> tqdm:
    """Returns a bar labelled `description`; the `options` are tqdm's.

    It appears only once the work has taken a second, and rarely redraws when written to a log.
    """
    interval = 0.2 if sys.stderr.isatty() else 20
    defaults = {"mininterval": interval, "maxinterval": 60, "delay": 1, "dynamic_ncols": True}
    return tqdm(desc=description, **defaults | options)


def counted(count: int, noun: str) -> str:
    """As in `1 image` and `1,200 images`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def say(message: str) -> None:
    """Prints `message` on standard error, without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)
