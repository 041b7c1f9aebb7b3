"""Runs a function of a batch over a split, counting each example once."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from gbgm_jax.data.loader import Examples, in_parallel, stack, unstack
from gbgm_jax.progress import progress_bar
from gbgm_jax.train.devices import Devices, from_all_hosts, is_lead_host
from gbgm_jax.train.feed import Feed
from gbgm_jax.trees import Batch, Variables


class Evaluator:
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
        per_device = -(-min(batch_size, examples.count) // devices.total)
        self.feed = Feed(
            examples,
            devices,
            per_device * devices.total,
            workers=workers,
            resident_bytes=resident_bytes,
        )
        self.examples, self.program = examples, devices.map(statistics)
        self._workers = workers

    def batches(self, replicated: Variables) -> Iterator[Batch]:
        """The statistics of this host's share of each batch, padding included."""
        feed, hidden = self.feed, not is_lead_host()
        bar = progress_bar("evaluating", total=feed.count, unit="img", leave=False, disable=hidden)
        with bar:
            for batch in feed.in_order():
                yield self._finished(Devices.unshard(self.program(replicated, batch)))
                bar.update(min(feed.batch_size, feed.count - bar.n))

    def _finished(self, statistics: Batch) -> Batch:
        if not (finish := self.examples.finish):
            return statistics
        rows = unstack(statistics)
        return stack(list(in_parallel(lambda i: finish(rows[i]), range(len(rows)), self._workers)))

    def __call__(self, replicated: Variables) -> Batch:
        """The statistics of every example, in order, on every host."""
        feed, parts = self.feed, list(self.batches(replicated))
        by_host = from_all_hosts(jax.tree.map(lambda *arrays: np.stack(arrays), *parts))
        # From [host, step, row] to the order of the data set, less the padding at its end.
        return jax.tree.map(
            lambda a: a.swapaxes(0, 1).reshape(-1, *a.shape[3:])[: feed.count], by_host
        )
