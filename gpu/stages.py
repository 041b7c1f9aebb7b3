"""Commands that run in order until a deadline, and go on from there in the next call."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gbgm_jax.files import read_json, write_json

PASSED, FAILED, UNFINISHED, TOO_LONG = "passed", "failed", "unfinished", "longer than a call"
PROGRESS, LOG = "progress.json", "log.txt"
_SECONDS_TO_SAVE = 20


class Stage(NamedTuple):
    """`resumes` says that a command which is stopped loses none of its work."""

    name: str
    command: Sequence[str]
    resumes: bool = False


class Runner:
    """Keeps each stage's state in `progress.json`, and its output in `log.txt`."""

    def __init__(self, folder: Path, cwd: Path, environment: Mapping[str, str]) -> None:
        self._folder, self._cwd, self._environment = folder, cwd, environment
        recorded = (folder / PROGRESS).exists()
        self.progress: dict[str, Any] = read_json(folder / PROGRESS) if recorded else {}

    def run(
        self, stages: Sequence[Stage], deadline: float, again: bool, after_each: Callable[[], None]
    ) -> None:
        """Runs the stages that have not ended.

        Args:
            stages: In order. One that fails does not hold up the others.
            deadline: When to stop, by `time.monotonic`.
            again: Whether to try those that failed or were too long once more.
            after_each: Called once a stage's state is recorded.
        """
        ended = (PASSED,) if again else (PASSED, FAILED, TOO_LONG)
        pending = [stage for stage in stages if self.state(stage) not in ended]
        for stage in pending:
            started = time.monotonic()
            if started >= deadline:
                return
            print(f"{stage.name} ...", flush=True)
            state = self.execute(stage, deadline)
            # It had the whole call and keeps nothing, so it would hold up every later call too.
            if state == UNFINISHED and stage is pending[0] and not stage.resumes:
                state = TOO_LONG
            before = self.progress.get(stage.name, {}).get("seconds", 0)
            seconds = before + round(time.monotonic() - started)
            self.progress[stage.name] = {"state": state, "seconds": seconds}
            write_json(self._folder / PROGRESS, self.progress)
            print(f"{stage.name}: {state}", flush=True)
            after_each()

    def state(self, stage: Stage) -> str:
        return self.progress.get(stage.name, {}).get("state", "not started")

    def execute(self, stage: Stage, deadline: float) -> str:
        """Runs one command. At the deadline it gets a SIGTERM, on which training saves."""
        with (self._folder / LOG).open("a") as log:
            print(f"\n== {stage.name}", file=log, flush=True)
            process = subprocess.Popen(
                stage.command,
                cwd=self._cwd,
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            return FAILED if process.wait(deadline - time.monotonic()) else PASSED
        except subprocess.TimeoutExpired:
            return UNFINISHED
        finally:
            _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends the process and its children, which would otherwise keep the GPU."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_SAVE)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
