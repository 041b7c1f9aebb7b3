"""Which examples make up each step, and decoding them in parallel."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gbgm_jax.data.parallel import in_parallel
from gbgm_jax.streams import Stream
from gbgm_jax.trees import HostArrays

Make = Callable[[int, np.random.Generator | None], HostArrays]


class Closing(NamedTuple):
    """The last `share` of a run gets its examples from `make`."""

    share: float
    make: Make


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """A task's view of a source: each example as arrays of a fixed size.

    Attributes:
        count: The number of examples.
        make: Takes an index below `count` and a random generator, and returns that example. The
            generator is None unless the example is for training and `random` is set.
        random: Whether `make` draws anything. If it does not, each example can be made just once.
        finish: Reduces one example's statistics on the host, where scoring has no fixed shape.
        alternate_flips: Whether each example is mirrored in every second epoch.
        chances: Each example's share of an epoch, if they are not all drawn once.
        closing: How the last share of a run makes its examples, in place of `make`.
        run_length: How many examples the run draws. The trainer sets it.
    """

    count: int
    make: Make
    random: bool = False
    finish: Callable[[HostArrays], HostArrays] | None = None
    alternate_flips: bool = False
    chances: np.ndarray | None = None
    closing: Closing | None = None
    run_length: float = math.inf

    def indices_at(self, seed: int, places: np.ndarray) -> np.ndarray:
        """The examples that a run under `seed` draws after so many `places` of others."""
        order = shuffled_indices(seed, self.count, places)
        if self.chances is None:
            return order
        # Evenly spaced points, shifted anew in each epoch, give every example its share, rounded.
        epochs, of_place = np.unique(places // self.count, return_inverse=True)
        shifts = np.array([Stream.SAMPLING.generator(seed, int(one)).random() for one in epochs])
        points = (order + shifts[of_place]) / self.count
        return np.searchsorted(self._cumulative, points, "right").clip(max=self.count - 1)

    @functools.cached_property
    def _cumulative(self) -> np.ndarray:
        return np.cumsum(np.asarray(self.chances))

    def make_at(self, seed: int, index: int, place: int) -> HostArrays:
        """Example `index`, as it is drawn after `place` others in the run that has this `seed`."""
        rng = Stream.HOST_CROPS.generator(seed, place) if self.random else None
        if self.closing and place / self.run_length >= 1 - self.closing.share:
            return self.closing.make(index, rng)
        return self.make(index, rng)

    def marks(self, seed: int, indices: np.ndarray, places: np.ndarray) -> HostArrays:
        """The arrays that a training batch holds besides its examples, as they vary by epoch.

        Args:
            seed: The run's seed.
            indices: The examples' indices.
            places: For each, the number of examples that the run has drawn before it.

        Returns:
            With `alternate_flips`, a boolean `mirrored` in the shape of `indices`; else nothing.
        """
        if not self.alternate_flips:
            return {}
        odd_epoch = (places // self.count) % 2 == 1
        return {"mirrored": _mirrored_at_first(seed, self.count)[indices] ^ odd_epoch}


@functools.lru_cache(maxsize=1)
def _mirrored_at_first(seed: int, count: int) -> np.ndarray:
    return Stream.FLIPS.generator(seed).random(count) < 0.5


@functools.lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return Stream.ORDER.generator(seed, epoch).permutation(count)


def shuffled_indices(seed: int, count: int, places: np.ndarray) -> np.ndarray:
    """The indices at `places` in an endless series of epochs, in the shape of `places`.

    Each epoch holds 0 to `count - 1`, in an order that depends only on `seed` and its number.
    """
    epochs, offsets = np.divmod(places, count)
    indices = np.empty_like(offsets)
    for epoch in np.unique(epochs):
        here = epochs == epoch
        indices[here] = _epoch_order(seed, int(epoch), count)[offsets[here]]
    return indices


def spread_over(count: int, most: int) -> np.ndarray:
    """A fixed sample: at most `most` of the indices below `count`, evenly spaced."""
    size = min(count, most)
    return np.arange(size) * count // max(size, 1)


def stack(examples: Sequence[HostArrays]) -> HostArrays:
    """Joins one or more examples with the same keys and shapes along a new first axis."""
    return {key: np.stack([example[key] for example in examples]) for key in examples[0]}


def unstack(batch: HostArrays) -> list[HostArrays]:
    """Splits a batch along its first axis, into its examples."""
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def load_batches(
    examples: Examples,
    rows: Callable[[int], tuple[np.ndarray, np.ndarray]],
    steps: range,
    seed: int,
    workers: int | None,
) -> Iterator[HostArrays]:
    """Makes examples in parallel, and yields one stacked batch for each step.

    Args:
        examples: What to make.
        rows: Takes a step, and returns two `[N]` arrays: its examples' indices, and their places
            in the run. `N` is the same for every step.
        steps: Consecutive steps.
        seed: The run's seed.
        workers: As for `in_parallel`.
    """
    if not steps:
        return
    rows = functools.lru_cache(maxsize=16)(rows)
    size = len(rows(steps[0])[0])
    chunk = math.gcd(size, 8)  # Examples are made several at a time, for fewer hand-overs.

    def make(start: int) -> list[HostArrays]:
        step, row = divmod(start, size)
        indices, places = (column[row : row + chunk].tolist() for column in rows(step))
        return [examples.make_at(seed, *pair) for pair in zip(indices, places, strict=True)]

    starts = range(steps.start * size, steps.stop * size, chunk)
    batch: list[HostArrays] = []
    for made in in_parallel(make, starts, workers, ahead=3 * size // chunk):
        batch += made
        if len(batch) == size:
            yield stack(batch)
            batch = []


def in_padded_batches(examples: Examples, size: int, workers: int | None) -> Iterator[HostArrays]:
    """Every example in order, in batches of `size`. The last one is repeated to fill its batch."""

    def rows(step: int) -> tuple[np.ndarray, np.ndarray]:
        places = step * size + np.arange(size)
        return np.minimum(places, examples.count - 1), places

    return load_batches(examples, rows, range(math.ceil(examples.count / size)), 0, workers)
