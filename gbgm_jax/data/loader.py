"""Which examples make up each step, and decoding them in parallel."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from gbgm_jax.streams import Stream
from gbgm_jax.trees import HostArrays

Result = TypeVar("Result")

# Those that this process may use, which under a scheduler are fewer than the machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """A task's view of a source: `make(index, rng)` gives one example as fixed-size arrays.

    `rng` is None unless `random` is set. Examples that are not random can be made just once.
    `finish` reduces one example's statistics on the host, where scoring has no fixed shape.
    With `alternate_flips`, each example is mirrored in every second epoch.
    """

    count: int
    make: Callable[[int, np.random.Generator | None], HostArrays]
    random: bool = False
    finish: Callable[[HostArrays], HostArrays] | None = None
    alternate_flips: bool = False

    def make_at(self, seed: int, index: int, place: int) -> HostArrays:
        """The example as it is at one place in a run."""
        return self.make(index, Stream.HOST_CROPS.generator(seed, place) if self.random else None)

    def marks(self, seed: int, indices: np.ndarray, places: np.ndarray) -> HostArrays:
        """What a training batch holds besides its examples, since it changes with the epoch."""
        if not self.alternate_flips:
            return {}
        odd_epoch = places // self.count % 2 == 1
        return {"mirrored": _mirrored_at_first(seed, self.count)[indices] ^ odd_epoch}


@functools.lru_cache(maxsize=1)
def _mirrored_at_first(seed: int, count: int) -> np.ndarray:
    return Stream.FLIPS.generator(seed).random(count) < 0.5


@functools.lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return Stream.ORDER.generator(seed, epoch).permutation(count)


def shuffled_indices(seed: int, count: int, places: np.ndarray) -> np.ndarray:
    """The examples at `places` in an endless series of shuffled epochs."""
    epochs, offsets = np.divmod(places, count)
    indices = np.empty_like(offsets)
    for epoch in np.unique(epochs):
        here = epochs == epoch
        indices[here] = _epoch_order(seed, int(epoch), count)[offsets[here]]
    return indices


def in_parallel(
    function: Callable[[int], Result], items: Sequence[int], workers: int | None, ahead: int = 64
) -> Iterator[Result]:
    """Yields `function(item)` for each item, in order. An error is raised in its item's turn.

    Threads are enough, because Pillow decodes and resizes without holding the GIL.

    Args:
        function: What to call. It must be safe to call from several threads.
        items: Its arguments.
        workers: The number of threads. None is one for each core, and 0 is the caller's thread.
        ahead: The most results to make before they are asked for; at least two for each thread.
    """
    if workers == 0:
        yield from map(function, items)
        return
    workers = workers or CORES
    pool = ThreadPoolExecutor(workers)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(ahead, 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Waiting for the calls that have started would hold up an error or Ctrl-C.
        pool.shutdown(wait=False, cancel_futures=True)


def stack(examples: Sequence[HostArrays]) -> HostArrays:
    return {key: np.stack([example[key] for example in examples]) for key in examples[0]}


def unstack(batch: HostArrays) -> list[HostArrays]:
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def load_batches(
    examples: Examples,
    rows: Callable[[int], tuple[np.ndarray, np.ndarray]],
    steps: range,
    seed: int,
    workers: int | None,
) -> Iterator[HostArrays]:
    """One batch for each step. `rows(step)` gives its examples' indices and places in the run."""
    if not steps:
        return
    rows = functools.lru_cache(maxsize=16)(rows)
    size = len(rows(steps[0])[0])
    chunk = next(n for n in (8, 4, 2, 1) if size % n == 0)  # Fewer hand-overs between threads.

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
