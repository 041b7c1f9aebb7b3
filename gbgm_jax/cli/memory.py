"""Tunes how XLA and glibc use memory, for training on a CPU."""

import ctypes
import importlib.util
import mmap
import os
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # From malloc.h.
_SCHEDULER = "--xla_cpu_scheduler_type"


def tune_memory() -> None:
    """It must run before JAX starts its threads, and does nothing beside an accelerator."""
    if any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu")):
        return
    flags = os.environ.get("XLA_FLAGS", "")
    if _SCHEDULER not in flags:  # By default XLA starts every operation as early as it can.
        os.environ["XLA_FLAGS"] = (
            f"{flags} {_SCHEDULER}=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED".strip()
        )
    if platform.libc_ver()[0] == "glibc":
        _reuse_freed_memory()


def _reuse_freed_memory() -> None:
    """Keeps freed memory in the process.

    XLA allocates a step's scratch space anew on every step. By default glibc gets blocks that
    large from the kernel and hands them back, and the page faults cost a quarter of the step.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, -1)
    _ask_for_huge_pages()


def _ask_for_huge_pages() -> None:
    """Marks the addresses into which the heap will grow. They take no memory until they are used.

    A step strides through far more small pages than a processor can keep track of.
    """
    import resource  # noqa: PLC0415 - Windows has none

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return  # Addresses are rationed, as under `ulimit -v`.
    libc, size = ctypes.CDLL(None), os.sysconf("SC_PHYS_PAGES") // 2 * mmap.PAGESIZE
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(size)):
        first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))
