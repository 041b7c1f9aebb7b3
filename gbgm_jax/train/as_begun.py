"""Lets a run that an earlier release began go on under the defaults of its day."""

import dataclasses
from collections.abc import Iterable

from gbgm_jax.config import Settings, from_dict, read
from gbgm_jax.options import Values, is_users
from gbgm_jax.progress import say
from gbgm_jax.train.run_folder import MOST_WARMUP, RunFolder


def as_begun(settings: Settings, runs: Iterable[RunFolder]) -> Settings:
    """`settings` whose `mask.prob` was left open, with the one that any of `runs` has begun under.

    That matters for a user's own mask, which earlier releases applied to every image.
    """
    begun = _first_begun(runs)
    if begun is None or not (is_users(settings.mask.name) and begun.has_early_rules):
        return settings
    mask = begun.config().mask
    if mask.name != settings.mask.name or mask.prob == settings.mask.prob:
        return settings
    say(f"{mask.name} keeps the mask.prob of {mask.prob:g} that it began with")
    return _with(settings, "mask.prob", mask.prob)


def with_warmup_as_begun(settings: Settings, runs: Iterable[RunFolder], chosen: Values) -> Settings:
    """`settings` with no limit to the warm-up, if any of `runs` has begun without one.

    A limit stays if it is among the keys that the user has `chosen`.
    """
    begun = _first_begun(runs)
    if begun is None or begun.config().train.most_warmup or MOST_WARMUP in chosen:
        return settings
    return _with(settings, MOST_WARMUP, 0.0)


def _first_begun(runs: Iterable[RunFolder]) -> RunFolder | None:
    return next((run for run in runs if run.has_begun), None)


def _with(settings: Settings, key: str, value: float) -> Settings:
    kept = read(from_dict({**settings.values, key: value}))
    return dataclasses.replace(kept, chosen=settings.chosen, in_memory=settings.in_memory)
