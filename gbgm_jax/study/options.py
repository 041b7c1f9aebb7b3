"""The config's `study` section."""

import dataclasses

from gbgm_jax.errors import require, require_positive
from gbgm_jax.options import Options, Use, Value, Values, is_not, option

_OF_THE_STUDY = Use.SHARED | Use.INCIDENTAL  # No single run depends on them.


def _check_confidence(name: str, confidence: float) -> None:
    require(0 < confidence < 1, f"{name} must be between 0 and 1")


def _check_sweep(name: str, sweep: Values) -> None:
    values = next(iter(sweep.values()), None)
    require(
        len(sweep) == 1 and isinstance(values, list | tuple),
        f"{name} must be one key with its values, like {{'mask.gbgm.ratio': [0.1, 0.2]}}",
    )
    assert values is not None
    for value in values:
        is_plain = isinstance(value, int | float | str) and not set(str(value)) & {",", "@"}
        require(is_plain, f"{name} takes numbers and words, not {value!r}")
    require(len(set(values)) == len(values) > 1, f"{name} needs two or more values, each once")


@dataclasses.dataclass(frozen=True)
class StudyOptions(Options):
    """What `compare` runs."""

    methods: str = option("", use=_OF_THE_STUDY)
    """[Methods](comparing.md), with commas and the baseline first; by default the task's usual."""
    seeds: int = option(5, require_positive, use=_OF_THE_STUDY)
    """How many seeds each method gets, counted up from `seed`."""
    metric: str = option("", use=_OF_THE_STUDY)
    """[The score](comparing.md#other-scores) that is judged; by default the task's main one."""
    robustness: bool = option(True, use=_OF_THE_STUDY)
    """Also score classifiers on [occluded and corrupted images](comparing.md#robustness)."""
    margin: float | None = option(None, use=_OF_THE_STUDY)
    """Methods within this of each other are equivalent; by default 0.5 for scores in percent."""
    precision: float = option(0.0, use=_OF_THE_STUDY)
    """[Add seeds](comparing.md#asking-for-a-precision) until each interval reaches at most this."""
    max_seeds: int = option(20, use=_OF_THE_STUDY, when={"study.precision": is_not(0)})
    """The most seeds that this may take."""
    sweep: dict[str, Value] | None = option(None, _check_sweep, use=_OF_THE_STUDY)
    """A key and its values, among which [each method's best is chosen](comparing.md#sweeps)."""
    sweep_seeds: int = option(2, require_positive, use=_OF_THE_STUDY)
    """How many seeds each of those values gets."""
    chosen: dict[str, Value] | None = option(None, use=_OF_THE_STUDY)
    """Each method's value of the swept key. The sweep sets it."""
    confidence: float = option(0.95, _check_confidence, use=_OF_THE_STUDY)
    """With which all the intervals hold together."""
    custom: dict[str, Values] | None = option(None, use=_OF_THE_STUDY)
    """Your own methods, each as the keys that it sets."""
    paper: dict[str, str] | None = option(None, use=_OF_THE_STUDY)
    """Published figures by method, for a column of their own."""

    @property
    def swept_key(self) -> str:
        """The key of `sweep`, if there is one."""
        return next(iter(self.sweep or ()), "")

    @property
    def swept_values(self) -> list[Value]:
        """The values of `sweep`, if there is one."""
        return list(self.sweep[self.swept_key]) if self.sweep else []
