"""The one process that writes a run's logs and checkpoints."""

import contextlib
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from gbgm_jax.train.logs import Logs
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.step import State


class Writer(contextlib.ExitStack):
    """A context that holds the run's lock, and ends only once the last checkpoint is written."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self._run = run
        self._saving: Future[None] | None = None

    def __enter__(self) -> Self:
        self._require_lock = self.enter_context(self._run.locked())
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self.callback(self.wait)
        return self

    def open_logs(self, first_step: int) -> None:
        self._logs = Logs(self._run.path, first_step)
        self.callback(self._logs.close)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self._require_lock()
        if self._saving and self._saving.done():
            self.wait()  # A failed write stops the run now, and not at the next checkpoint.
        self._logs.write(step, values)

    def save(self, step: int, state: State) -> None:
        """Starts to write `state`, which must be on the host, while training goes on."""
        self.wait()
        self._require_lock()
        self._saving = self._thread.submit(self._run.checkpoints.save, step, state)

    def wait(self) -> None:
        """Returns once no checkpoint is being written, or raises that write's failure."""
        saving, self._saving = self._saving, None
        if saving:
            saving.result()
