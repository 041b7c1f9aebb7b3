"""Times the contenders for one piece of work, side by side."""

import ctypes
import dataclasses
import gc
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

_LEAST_ROUNDS, _MOST_ROUNDS = 3, 7
_SETTLING_SECONDS = 0.01  # For the last contender's threads to stop spinning.
_FREEING_SECONDS = 0.3  # JAX frees the last call's buffers on another thread.
_STATUS = Path("/proc/self/status")


@dataclasses.dataclass(frozen=True)
class Contender:
    """`call` returns once the work is done, and a float that it returns is its score.

    `device_bytes` measures a call on an accelerator.
    """

    call: Callable[[], object]
    device_bytes: Callable[[], int] | None = None


@dataclasses.dataclass(frozen=True)
class Work:
    """The fastest of `ours` should be `target` times as fast as the fastest of `peers`."""

    name: str
    images: int
    ours: Mapping[str, Contender]
    peers: Mapping[str, Contender] = dataclasses.field(default_factory=dict)
    target: float | None = None
    patience: float = 1.0  # A factor on the time spent, for differences that are small.
    in_process: bool = True  # Otherwise its memory cannot be seen from here.
    repeats: int | None = None  # For long jobs: this many calls follow the first.


@dataclasses.dataclass(frozen=True)
class Timing:
    """In seconds. The spread is half the interquartile range; the first call includes compiling."""

    median: float
    spread: float
    calls: int
    first_call: float
    peak_bytes: int | None
    score: float | None = None


@dataclasses.dataclass(frozen=True)
class Result:
    name: str
    images: int
    target: float | None
    ours: dict[str, Timing]
    peers: dict[str, Timing]


def measure(work: Work, seconds: float) -> Result:
    """Gives each contender about `seconds`, in turns, so that a noisy moment falls on them all."""
    groups = (work.ours, work.peers)
    contenders = {name: one for group in groups for name, one in group.items()}
    first, scores = {}, {}
    for name, one in contenders.items():
        start, result = time.perf_counter(), one.call()
        first[name] = time.perf_counter() - start
        scores[name] = result if isinstance(result, float) else None
        del result
    peaks = {name: _peak_bytes(one) for name, one in contenders.items() if work.in_process}
    if work.repeats is None:
        times = _in_turns(contenders, seconds * work.patience, work.patience)
    else:
        turns = [{n: _duration(c.call) for n, c in contenders.items()} for _ in range(work.repeats)]
        times = {name: [turn[name] for turn in turns or [first]] for name in contenders}

    def timing(name: str) -> Timing:
        low, median, high = np.percentile(times[name], [25, 50, 75]).tolist()
        calls, peak = len(times[name]), peaks.get(name)
        return Timing(median, (high - low) / 2, calls, first[name], peak, scores[name])

    ours, peers = ({name: timing(name) for name in group} for group in groups)
    return Result(work.name, work.images, work.target, ours, peers)


def _in_turns(
    contenders: Mapping[str, Contender], seconds: float, patience: float
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    rounds = round(_MOST_ROUNDS * patience)
    for turn in range(rounds):
        for name, one in contenders.items():
            if turn >= _LEAST_ROUNDS * patience and sum(times[name]) > seconds:
                continue
            time.sleep(_SETTLING_SECONDS)
            end = time.perf_counter() + seconds / rounds
            times[name].append(_duration(one.call))
            while time.perf_counter() + times[name][-1] < end:
                times[name].append(_duration(one.call))
    return times


def _duration(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _peak_bytes(contender: Contender) -> int | None:
    """The memory that one call adds, on the accelerator or else in this process."""
    if contender.device_bytes:
        return contender.device_bytes()
    if not _STATUS.exists():
        contender.call()
        return None
    time.sleep(_FREEING_SECONDS)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _high_water_bytes()
    contender.call()
    return _high_water_bytes() - before


def _high_water_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", _STATUS.read_text())[0])
