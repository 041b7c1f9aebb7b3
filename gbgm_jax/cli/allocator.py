"""Tunes glibc's allocator for training on a CPU."""

import ctypes
import importlib.util
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.


def reuse_freed_memory() -> None:
    """Keeps freed memory in the process. It must run before JAX starts its threads.

    XLA allocates a step's scratch space anew on every step. By default glibc gets blocks that
    large from the kernel and hands them back, and the page faults cost a quarter of the step.
    """
    accelerated = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    if accelerated or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, -1)
