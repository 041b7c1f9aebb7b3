"""Writes metrics as JSON lines and as TensorBoard events."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from gbgm_jax.files import write_atomically
from gbgm_jax.train.metrics import METRICS, read_rows


class Logs:
    """The logs of the run in `folder`, open for writing.

    Any rows from `first_step` on are dropped: a crash lost those steps, and they are taken again.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        self._path = folder / METRICS
        kept = (row for row in read_rows(folder) if row["step"] < first_step)
        write_atomically(self._path, "".join(json.dumps(row) + "\n" for row in kept).encode())
        # Written directly: SummaryWriter's thread would hide a full disk, and then block.
        # The path is absolute, since tensorboardX takes any that starts with `s3:` for a bucket.
        self._events = EventsWriter(str(folder.absolute() / "events"), f".{first_step}")
        self._event(first_step, session_log=SessionLog(status=SessionLog.START))

    def write(self, step: int, values: Mapping[str, float]) -> None:
        """Adds the row of `step`, with its `values` by name, to both logs."""
        with self._path.open("a") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        for name, value in values.items():
            self._event(step, summary=scalar(name, value))
        self._events.flush()

    def close(self) -> None:
        """Closes the TensorBoard file. Nothing may be written afterwards."""
        self._events.close()

    def _event(self, step: int, **content: object) -> None:
        self._events.write_event(Event(step=step, wall_time=time.time(), **content))
