"""Progress bars and messages, on standard error."""

import sys
from typing import Any

from tqdm.auto import tqdm


def progress_bar(description: str, **options: Any) -> tqdm:
    """Appears only for work that takes a while, and rarely redraws when written to a log."""
    interval = 0.2 if sys.stderr.isatty() else 20
    defaults = {"mininterval": interval, "maxinterval": 60, "delay": 1, "dynamic_ncols": True}
    return tqdm(desc=description, **defaults | options)


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
