"""Tunes glibc's allocator for training on a CPU."""

import ctypes
import importlib.util
import mmap
import os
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
