"""Runs a function of a batch over a split, counting each example once."""

import math
from collections.abc import Callable, Iterator

import jax
import numpy as np

from gbgm_jax.data import Examples
from gbgm_jax.data.loader import in_parallel, stack, unstack
from gbgm_jax.progress import progress_bar
from gbgm_jax.train.devices import Devices, from_all_hosts, is_lead_host
from gbgm_jax.train.feed import Feed
from gbgm_jax.trees import Batch, HostArrays, Variables


class Evaluator:
    """Call it with variables from `Devices.replicate`, to get the statistics of every example.

    Args:
        statistics: From the variables and one device's batch to arrays with a row for each example.
        examples: The split to run over.
        devices: The devices to run on.
        batch_size: The largest global batch; it is rounded up to a multiple of `devices.total`.
        workers: The number of threads that make and finish examples; None means one for each core.
        resident_bytes: A split of at most this size may be kept on the devices, as in `Feed`.
    """

    def __init__(
        self,
        statistics: Callable[[Variables, Batch], Batch],
        examples: Examples,
        devices: Devices,
        batch_size: int,
        *,
        workers: int | None = None,
        resident_bytes: int = 0,
    ) -> None:
        per_device = math.ceil(min(batch_size, examples.count) / devices.total)
        size = per_device * devices.total
        self.feed = Feed(examples, devices, size, workers=workers, resident_bytes=resident_bytes)
        self.examples, self.program = examples, devices.map(statistics)
        self._workers = workers

    def batches(self, replicated: Variables) -> Iterator[HostArrays]:
        """Yields the statistics of this host's share of each batch, padding included."""
        feed, hidden = self.feed, not is_lead_host()
        bar = progress_bar("evaluating", total=feed.count, unit="img", leave=False, disable=hidden)
        with bar:
            for batch in feed.in_order():
                yield self._finished(Devices.unshard(self.program(replicated, batch)))
                bar.update(min(feed.batch_size, feed.count - bar.n))

    def _finished(self, statistics: HostArrays) -> HostArrays:
        if not (finish := self.examples.finish):
            return statistics
        rows = unstack(statistics)
        finished = in_parallel(lambda index: finish(rows[index]), range(len(rows)), self._workers)
        return stack(list(finished))

    def __call__(self, replicated: Variables) -> HostArrays:
        """The statistics of every example, in order, on every host. All hosts must call it."""

        def in_order(array: np.ndarray) -> np.ndarray:
            """From `[host, step, row]` to the order of the split, less the padding at its end."""
            return array.swapaxes(0, 1).reshape(-1, *array.shape[3:])[: self.feed.count]

        by_step = jax.tree.map(lambda *arrays: np.stack(arrays), *self.batches(replicated))
        by_host = from_all_hosts(by_step)
        return jax.tree.map(in_order, by_host)
