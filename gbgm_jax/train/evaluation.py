"""Runs a function of a batch over a split, counting each example once."""

import math
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np

from gbgm_jax.augment.degrading import DEGRADATIONS, degrade
from gbgm_jax.data import Examples
from gbgm_jax.data.loader import stack, unstack
from gbgm_jax.data.parallel import in_parallel
from gbgm_jax.progress import progress_bar
from gbgm_jax.streams import Stream
from gbgm_jax.train.devices import Devices, from_all_hosts, is_lead_host
from gbgm_jax.train.feed import Feed
from gbgm_jax.trees import Batch, HostArrays, Variables

Statistics = Callable[[Variables, Batch], Batch]


def _degraded(images: jax.Array, places: jax.Array, number: jax.Array) -> jax.Array:
    return degrade(jax.vmap(Stream.DEGRADING.key, (None, 0))(0, places), images, number)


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
        statistics: Statistics,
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
        self._devices, self._workers, self._degrade = devices, workers, devices.map(_degraded)

    def batches(self, replicated: Variables) -> Iterator[HostArrays]:
        """Yields the statistics of this host's share of each batch, padding included."""
        for batch in self._in_order("evaluating"):
            yield self._statistics(replicated, batch)

    def _in_order(self, purpose: str) -> Iterator[Batch]:
        feed, hidden = self.feed, not is_lead_host()
        bar = progress_bar(purpose, total=feed.count, unit="img", leave=False, disable=hidden)
        with bar:
            for batch in feed.in_order():
                yield batch
                bar.update(min(feed.batch_size, feed.count - bar.n))

    def _statistics(self, replicated: Variables, batch: Batch) -> HostArrays:
        statistics = Devices.unshard(self.program(replicated, batch))
        if not (finish := self.examples.finish):
            return statistics
        rows = unstack(statistics)
        finished = in_parallel(lambda index: finish(rows[index]), range(len(rows)), self._workers)
        return stack(list(finished))

    def __call__(self, replicated: Variables) -> HostArrays:
        """The statistics of every example, in order, on every host. All hosts must call it."""
        return self._joined(self.batches(replicated))

    def degraded(self, replicated: Variables) -> dict[str, HostArrays]:
        """As a call, under each of `DEGRADATIONS`. An image's draws depend on its place alone."""
        size, devices = self.feed.batch_size, self._devices
        by_name: dict[str, list[HostArrays]] = {name: [] for name in DEGRADATIONS}
        for step, batch in enumerate(self._in_order("robustness")):
            places = devices.shard(step * size + devices.share(size))
            for number, name in enumerate(DEGRADATIONS):
                images = self._degrade(batch["image"], places, np.full(len(places), number))
                by_name[name].append(self._statistics(replicated, batch | {"image": images}))
        return {name: self._joined(batches) for name, batches in by_name.items()}

    def _joined(self, batches: Iterable[HostArrays]) -> HostArrays:
        def in_order(array: np.ndarray) -> np.ndarray:
            """From `[host, step, row]` to the order of the split, less the padding at its end."""
            return array.swapaxes(0, 1).reshape(-1, *array.shape[3:])[: self.feed.count]

        by_step = jax.tree.map(lambda *arrays: np.stack(arrays), *batches)
        by_host = from_all_hosts(by_step)
        return jax.tree.map(in_order, by_host)
