"""The one process that writes a run's logs and checkpoints."""

import contextlib
from collections.abc import Mapping
from typing import Self

from gbgm_jax.train.best import Best
from gbgm_jax.train.logs import Logs
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.step import State


class Writer(contextlib.ExitStack):
    """A context that holds the lock of `run`, and ends only once the last checkpoint is written."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self._run = run

    def __enter__(self) -> Self:
        self._require_lock = self.enter_context(self._run.locked())
        self.callback(self.wait)
        return self

    def open_logs(self, first_step: int) -> None:
        """Must come before `log`. It drops the rows from `first_step` on, which a crash left."""
        self._logs = Logs(self._run.path, first_step)
        self.callback(self._logs.close)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        """Writes the row of `step`. If a checkpoint could not be written, it raises that error."""
        self._require_lock()
        self._run.checkpoints.raise_if_failed()
        self._logs.write(step, values)

    def save(self, step: int, state: State) -> None:
        """Starts to write `state`, which must be on the host, while training goes on."""
        self.wait()  # The lock may be lost during the wait, so it is checked afterwards.
        self._require_lock()
        self._run.checkpoints.save(step, state)

    def save_best(self, best: Best) -> None:
        """Writes `best`, and only then deletes the one before it."""
        self._require_lock()
        self._run.best.save(int(best.step), best._asdict())
        self._run.best.wait()
        self._run.best.keep_newest(1)

    def wait(self) -> None:
        """Returns once no checkpoint is being written, or raises that write's failure."""
        self._run.checkpoints.wait()
