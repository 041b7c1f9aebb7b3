"""The config's `study` section."""

import dataclasses

from gbgm_jax.errors import require, require_positive
from gbgm_jax.options import Options, Use, Values, option

_OF_THE_STUDY = Use.SHARED | Use.INCIDENTAL  # No single run depends on them.


def _check_confidence(name: str, confidence: float) -> None:
    require(0 < confidence < 1, f"{name} must be between 0 and 1")


@dataclasses.dataclass(frozen=True)
class StudyOptions(Options):
    """What `compare` runs."""

    methods: str = option("", use=_OF_THE_STUDY)
    """[Methods](comparing.md), with commas and the baseline first; by default the task's usual."""
    seeds: int = option(5, require_positive, use=_OF_THE_STUDY)
    """How many seeds each method gets, counted up from `seed`."""
    confidence: float = option(0.95, _check_confidence, use=_OF_THE_STUDY)
    """With which all the intervals hold together."""
    custom: dict[str, Values] | None = option(None, use=_OF_THE_STUDY)
    """Your own methods, each as the keys that it sets."""
    paper: dict[str, str] | None = option(None, use=_OF_THE_STUDY)
    """Published figures by method, for a column of their own."""
