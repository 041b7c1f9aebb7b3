import signal
import threading

import pytest

from gbgm_jax.data.parallel import in_parallel


def test_results_keep_their_order_though_they_finish_in_another():
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(10)
        second_is_done.set()
        return -item

    assert list(in_parallel(work, range(50), 2, ahead=4)) == [-item for item in range(50)]


def test_no_workers_means_this_thread():
    assert set(in_parallel(lambda _: threading.get_ident(), range(3), 0)) == {threading.get_ident()}


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_arrives_unchanged_in_its_turn(workers):
    results = in_parallel(lambda item: 6 // item, [3, 2, 0, 1], workers)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError, match=r"by zero$"):
        next(results)


def test_the_work_ahead_is_bounded():
    items = iter(range(1000))
    results = in_parallel(abs, items, 2, ahead=8)
    next(results)
    assert next(items) == 9


@pytest.mark.parametrize("ending", ["close", "error", "ctrl-c"])
def test_an_early_end_neither_waits_nor_starts_what_is_pending(ending):
    queued, release = threading.Event(), threading.Event()
    started, threads, timed_out = [], set(), []

    def items():
        yield from range(20)
        queued.set()

    def work(item):
        started.append(item)
        threads.add(threading.current_thread())
        queued.wait(10)
        if item == 0 and ending == "error":
            raise KeyError
        if item == 0 and ending == "close":
            return
        for _ in range(200):
            if ending == "ctrl-c":  # Repeated: Python misses one that lands as it starts to wait.
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            if release.wait(0.05):
                return
        timed_out.append(item)

    def interrupt_once(*_):
        signal.signal(signal.SIGINT, lambda *_: None)
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt_once)
    results = in_parallel(work, items(), 1)
    try:
        if ending == "close":
            next(results)
            results.close()
        else:
            with pytest.raises(KeyError if ending == "error" else KeyboardInterrupt):
                next(results)
    finally:
        release.set()
        for thread in list(threads):
            thread.join(10)
        signal.signal(signal.SIGINT, previous)
    assert started in ([0], [0, 1]) and not timed_out
