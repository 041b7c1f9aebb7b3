"""Runs training steps on the devices: one in each call, or several where a step is very short."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from gbgm_jax.train.devices import Devices
from gbgm_jax.train.feed import Feed
from gbgm_jax.train.step import Step
from gbgm_jax.trees import Tree

Metrics = dict[str, Tree]  # An array for each name: on the devices from a call, or on the host.


class Stepper:
    """Runs `step` on `devices` with the batches of `feed`, up to `most` times in one call.

    `program(state, *arguments)` makes a call, and returns the new state and the steps' metrics. It
    uses up the state that it is given.
    """

    def __init__(self, step: Step, feed: Feed, devices: Devices, most: int) -> None:
        self.most, self._feed, self._devices = most, feed, devices
        self.program = devices.map(step if most == 1 else step.several, donate_first=True)

    def calls(
        self, seed: int, steps: range, pauses_after: Callable[[int], bool] = lambda done: False
    ) -> Iterator[tuple[int, tuple[Tree, ...]]]:
        """Yields how many steps each call of `program` takes, and its arguments after the state.

        Args:
            seed: The run's seed.
            steps: The steps to take, counted from 0.
            pauses_after: Whether a call must end once this many steps of the run are done.
        """
        if self.most == 1:
            for batch, rows in self._feed.shuffled(seed, steps):
                yield 1, (batch, rows)
            return
        spans = list(self._spans(steps, pauses_after))
        stacks = self._feed.stacked(seed, spans, self.most)
        for span, (batches, rows) in zip(spans, stacks, strict=True):
            counts = np.full(len(self._devices.local), len(span), np.int32)
            yield len(span), (batches, rows, counts)

    def by_step(self, metrics: Metrics, count: int) -> list[Metrics]:
        """The metrics of each of a call's `count` steps, on the host. It waits for the call."""
        columns = jax.tree.map(np.atleast_1d, self._devices.unreplicate(metrics))
        return [{name: column[index] for name, column in columns.items()} for index in range(count)]

    def _spans(self, steps: range, pauses_after: Callable[[int], bool]) -> Iterator[range]:
        start = steps.start
        for done in range(steps.start + 1, steps.stop + 1):
            if done - start == self.most or done == steps.stop or pauses_after(done):
                yield range(start, done)
                start = done
