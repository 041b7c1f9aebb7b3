"""Batches on their way to the devices, from a set that stays there or from one that streams."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from gbgm_jax.data import Examples
from gbgm_jax.data.loader import load_batches
from gbgm_jax.data.parallel import in_parallel
from gbgm_jax.progress import progress_bar
from gbgm_jax.train.devices import Devices
from gbgm_jax.trees import Batch

# From a step to its examples' indices, and their places in the run.
Choice = Callable[[int], tuple[np.ndarray, np.ndarray]]
_REMEMBERED_STEPS = 256  # More than the loader reads ahead.


class Feed:
    """Gives this host's share of each global batch, split over its devices.

    Args:
        examples: The set to draw from.
        devices: A batch's arrays are `[local devices, examples on each, ...]`.
        batch_size: The size of the global batch, a multiple of `devices.total`.
        workers: The number of threads that make examples; None means one for each core.
        resident_bytes: A set of at most this size is made once and kept on the devices, unless its
            examples are random or the run has several hosts.
    """

    def __init__(
        self,
        examples: Examples,
        devices: Devices,
        batch_size: int,
        *,
        workers: int | None = None,
        resident_bytes: int = 0,
    ) -> None:
        self.count, self.batch_size = examples.count, batch_size
        self._examples, self._devices, self._workers = examples, devices, workers
        self._share = devices.share(batch_size)
        self._rows = devices.shard(self._share.astype(np.int32))
        size = sum(np.asarray(array).nbytes for array in examples.make(0, None).values())
        self.batch_bytes = size * len(self._share)
        # With several hosts, each reads only its share.
        fits = size * examples.count <= resident_bytes and jax.process_count() == 1
        self.resident_bytes = size * examples.count if fits and not examples.random else 0
        self._take = devices.map(lambda store, rows: jax.tree.map(lambda a: a[rows], store))

    @functools.cached_property
    def _store(self) -> Batch:
        first = self._examples.make(0, None)
        store = {key: np.empty((self.count, *a.shape), a.dtype) for key, a in first.items()}
        chunk = 16

        def fill(start: int) -> int:
            indices = range(start, min(start + chunk, self.count))
            for index in indices:
                for key, array in self._examples.make(index, None).items():
                    store[key][index] = array
            return len(indices)

        with progress_bar("decoding", total=self.count, unit="img", leave=False) as bar:
            for done in in_parallel(fill, range(0, self.count, chunk), self._workers):
                bar.update(done)
        return self._devices.replicate(store)

    def release(self) -> None:
        """Frees the devices' copy of the set; it is decoded again if it is needed again."""
        vars(self).pop("_store", None)

    def shuffled(self, seed: int, steps: range) -> Iterator[tuple[Batch, np.ndarray]]:
        """Yields each step's batch under `seed`, with its examples' rows in the global batch."""
        # The loader and the marks both ask for each step's choice.
        choose = functools.lru_cache(_REMEMBERED_STEPS)(functools.partial(self._chosen, seed))
        for step, batch in zip(steps, self._batches(choose, steps, seed), strict=True):
            yield batch | self._marks(seed, *choose(step)), self._rows

    def stacked(
        self, seed: int, spans: Sequence[range], depth: int
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """As `shuffled`, with the batches of each of the consecutive `spans` on a second axis.

        A span's last batch is repeated until there are `depth`.
        """

        def padded_stack(*arrays: np.ndarray) -> np.ndarray:
            padding = [arrays[-1]] * (depth - len(arrays))
            return np.stack([*arrays, *padding], axis=1)

        if self.resident_bytes:
            for span in spans:
                chosen = [self._chosen(seed, step) for step in span]
                indices = padded_stack(*(self._devices.shard(indices) for indices, _ in chosen))
                marks = jax.tree.map(padded_stack, *(self._marks(seed, *pair) for pair in chosen))
                yield self._take(self._store, indices) | marks, self._rows
        elif spans:
            steps = range(spans[0].start, spans[-1].stop)
            batches = (batch for batch, _ in self.shuffled(seed, steps))
            for span in spans:
                yield jax.tree.map(padded_stack, *itertools.islice(batches, len(span))), self._rows

    def in_order(self) -> Iterator[Batch]:
        """Batches with every example once; the last example is repeated to fill the last batch."""

        def choose(step: int) -> tuple[np.ndarray, np.ndarray]:
            places = step * self.batch_size + self._share
            return np.minimum(places, self.count - 1).astype(np.int32), places

        return self._batches(choose, range(math.ceil(self.count / self.batch_size)), seed=0)

    def _chosen(self, seed: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The indices of a training step's examples, and their places in the run."""
        places = step * self.batch_size + self._share
        return self._examples.indices_at(seed, places).astype(np.int32), places

    def _marks(self, seed: int, indices: np.ndarray, places: np.ndarray) -> Batch:
        return self._devices.shard(self._examples.marks(seed, indices, places))

    def _batches(self, choose: Choice, steps: range, seed: int) -> Iterator[Batch]:
        if self.resident_bytes:
            store = self._store
            return (self._take(store, self._devices.shard(choose(step)[0])) for step in steps)
        batches = load_batches(self._examples, choose, steps, seed, self._workers)
        return map(self._devices.shard, batches)
