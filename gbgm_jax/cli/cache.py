"""Keeps compiled programs between commands."""

import contextlib
import os
from pathlib import Path

_MOST_BYTES = 2 << 30


def cache_compiled_programs() -> None:
    """It must run before JAX is imported. The user's own `JAX_*` variables win."""
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    if not hasattr(os, "getuid"):  # On Windows, the check below cannot tell who may write there.
        return
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gbgm_jax")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError:  # As with a read-only home. Every command works without a cache.
        return
    # The files are machine code, so nobody else may be able to write them.
    status = folder.stat()
    if status.st_uid == os.getuid() and status.st_mode & 0o222 == 0o200:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        _drop_oldest(folder)


def _drop_oldest(folder: Path) -> None:
    """JAX's own limit takes a lock for every program, at which a study's shards would queue."""
    with contextlib.suppress(FileNotFoundError):  # Another command is doing the same.
        files = [(file.stat(), file) for file in folder.glob("*-cache")]
        total = 0
        for status, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
            total += status.st_size
            if total > _MOST_BYTES:
                file.unlink()
