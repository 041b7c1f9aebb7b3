"""Work on the host's threads."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gbgm_jax.progress import progress_bar

# The cores that this process may use. A cluster's scheduler may grant fewer than the machine has.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Result](
    function: Callable[[int], Result], items: Sequence[int], workers: int | None, ahead: int = 64
) -> Iterator[Result]:
    """Yields `function(item)` for each item, in order. An error is raised in its item's turn.

    Threads are enough, because Pillow decodes and resizes without holding the GIL.

    Args:
        function: What to call. It must be safe to call from several threads.
        items: Its arguments.
        workers: The number of threads. None is one for each core, and 0 is the caller's thread.
        ahead: The most results to make before they are asked for; at least two for each thread.
    """
    if workers == 0:
        yield from map(function, items)
        return
    workers = workers or CORES
    pool = ThreadPoolExecutor(workers)
    pending: collections.deque[Future[Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(ahead, 2 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Waiting for the calls that have started would hold up an error or Ctrl-C.
        pool.shutdown(wait=False, cancel_futures=True)


def with_progress[Result](
    description: str,
    function: Callable[[int], Result],
    items: Sequence[int],
    workers: int | None,
    **options: Any,
) -> Iterable[Result]:
    """`in_parallel`, under a progress bar with this `description` and tqdm's `options`."""
    results = in_parallel(function, items, workers)
    return progress_bar(description, iterable=results, total=len(items), **options)
