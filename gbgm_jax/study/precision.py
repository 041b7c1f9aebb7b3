"""How many seeds a study takes when it is asked for a precision."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gbgm_jax.config import Settings
from gbgm_jax.errors import require
from gbgm_jax.study.comparisons import compare_pairs, planned_pairs
from gbgm_jax.study.plan import Run, plan_runs
from gbgm_jax.study.statistics import Difference

_LOOKS_IN_A_ROW = 3  # One look at narrow intervals is often luck.


class Stop(NamedTuple):
    """How many `seeds` to have, and the `reason` to take no more, once they have all run."""

    seeds: int
    reason: str = ""


def stop_for(
    precision: float, least: int, most: int, gaps_at: Callable[[int], Sequence[Difference] | None]
) -> Stop:
    """Adds seeds one by one. It looks at the intervals' widths alone, and never at a verdict.

    Args:
        precision: How far each interval may reach.
        least: The seeds to start with.
        most: The budget.
        gaps_at: The differences under the first so many seeds, or None if some have yet to run.

    Returns:
        The seeds to have so far. The same runs always give the same answer.
    """
    in_a_row = 0
    for seeds in range(least, most + 1):
        gaps = gaps_at(seeds)
        if gaps is None:
            return Stop(seeds)
        wide = [gap for gap in gaps if gap.reach > precision]
        seeds_suffice = all(gap.for_images > max(precision, gap.for_seeds) for gap in wide)
        in_a_row = in_a_row + 1 if gaps and seeds_suffice else 0
        if in_a_row == _LOOKS_IN_A_ROW:
            return Stop(seeds, "needs more evaluation images" if wide else "was reached")
    return Stop(most, "needs more than study.max_seeds" if wide or not gaps else "was reached")


def planned_runs(
    settings: Settings, methods: dict[str, Settings], workdir: Path
) -> tuple[list[Run], Stop]:
    """The runs that the study of these `methods` in `workdir` needs, as far as is known yet."""
    study, metric = settings.study, settings.metric

    def gaps_at(seeds: int) -> list[Difference] | None:
        outcomes = [
            run.outcome(metric.name) for run in plan_runs(settings, methods, seeds, workdir)
        ]
        if any(outcome.is_waiting for outcome in outcomes):
            return None
        comparisons = compare_pairs(settings, outcomes, planned_pairs(list(methods)))
        return [one.difference for one in comparisons if one.difference]

    stop = Stop(study.seeds)
    if study.precision:
        require(study.seeds <= study.max_seeds, "study.seeds must not be above study.max_seeds")
        stop = stop_for(study.precision / metric.scale, study.seeds, study.max_seeds, gaps_at)
    return plan_runs(settings, methods, stop.seeds, workdir), stop
