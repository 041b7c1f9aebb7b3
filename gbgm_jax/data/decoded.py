"""Keeps decoded examples in memory, so that later epochs and runs need not decode them again."""

import dataclasses
import os
import threading
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.bands import Bands
from gbgm_jax.data.sources import ArraySource, Source, Subset, unwrapped

_OBJECT_BYTES = 2048  # What Python and Pillow need for an entry, besides its pixels.

Example = tuple[Any, Any]


class _Entry(NamedTuple):
    version: Hashable
    example: Example
    size: int


class Room:
    """The memory that some sources share, and how many bytes of it are `used`."""

    def __init__(self) -> None:
        self.used, self.lock = 0, threading.Lock()


@dataclasses.dataclass
class _Memory:
    limit: int = 0
    entries: dict[Hashable, _Entry] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Remembering(Subset):
    """All of a source. After `keep_up_to`, it keeps what it reads for as long as there is `room`.

    Nothing makes way for a later example: under a shuffled order, that would evict each one
    before its next turn. Callers share the examples, and must not change them.
    """

    room: Room
    _memory: _Memory = dataclasses.field(default_factory=_Memory, init=False, repr=False)

    @classmethod
    def of(cls, source: Source, room: Room) -> "Remembering":
        """`source`, with nothing kept yet."""
        return cls(source, np.arange(len(source)), room)

    def keep_up_to(self, limit: int) -> None:
        """From now on it keeps examples, until the room holds `limit` bytes."""
        # Arrays need no decoding, and a user's own data set may give another image at each read.
        if not isinstance(unwrapped(self.source)[0], ArraySource):
            self._memory.limit = limit

    def read(self, index: int, at_least: int | None = None) -> Example:
        key, memory, room = (index, at_least), self._memory, self.room
        entry = memory.entries.get(key)
        if not entry and room.used >= memory.limit:
            return self.source.read(index, at_least)
        version = self._version(index)  # Before the read, so that a change during it shows later.
        if entry and entry.version == version:
            return entry.example
        example = self.source.read(index, at_least)
        size = _OBJECT_BYTES + _bytes_of(example)
        with room.lock:
            if outdated := memory.entries.pop(key, None):
                room.used -= outdated.size
            if room.used + size <= memory.limit:
                memory.entries[key] = _Entry(version, example, size)
                room.used += size
            else:  # It is full, and further tries would only cost time.
                memory.limit = min(memory.limit, room.used)
        return example

    def identity(self) -> bytes:
        return self.source.identity()

    def _version(self, index: int) -> Hashable:
        """It changes when any file of the example does."""
        image, labels = self.source.stored(index)
        return tuple(_status(p) if isinstance(p, str) else hash(p) for p in (image, *labels))


def _status(path: str) -> Hashable:
    try:
        status = os.stat(path)
    except OSError:  # Reading it then gives the message.
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _bytes_of(part: object) -> int:
    match part:
        case Image.Image():
            return 4 * part.width * part.height  # Pillow pads RGB to four bytes.
        case Bands():
            return part.pixels.nbytes
        case np.ndarray():
            return part.nbytes
        case bytes():
            return len(part)
        case tuple():
            return sum(map(_bytes_of, part))
    return 0
