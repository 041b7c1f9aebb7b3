"""Locks on files, which a killed process never keeps."""

import contextlib
import errno
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from gbgm_jax.errors import InputError, require
from gbgm_jax.progress import say

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LEASE_SECONDS = 60.0


class BusyError(InputError):
    """Another process holds the lock."""


@contextlib.contextmanager
def locked(path: Path, busy: str = "") -> Iterator[Callable[[], None]]:
    """Holds a lock, and yields a function that raises if another process has taken it over.

    The system frees the lock when the process ends. Where the file system has no `flock`, the
    holder renews a lease instead, which others may take once it has stood still for a minute.

    Args:
        path: The lock's file.
        busy: The message of the `BusyError` for a lock that is held. Without one, it waits.
    """
    try:
        lock = _acquire(path, wait=not busy)
    except filelock.Timeout as error:
        raise BusyError(busy) from error

    def require_held() -> None:
        lost = isinstance(lock, filelock.SoftFileLease) and lock.compromise
        require(not lost, f"another process has taken over {path.parent}")

    try:
        yield require_held
    finally:
        lock.release()


def _acquire(path: Path, wait: bool) -> filelock.BaseFileLock:
    # filelock's own fallback is a marker that outlives a process killed on another host.
    lock: filelock.BaseFileLock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lease = path.with_name(f"{path.name}.lease")
        if lease.exists() and not wait:
            say(f"waiting a minute at most, to see whether the holder of {lease} is alive")
        lock = filelock.SoftFileLease(lease, lease_duration=_LEASE_SECONDS)
        lock.acquire(timeout=-1 if wait else 1.25 * _LEASE_SECONDS)
    return lock
