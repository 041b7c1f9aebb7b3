"""The benchmark's tables."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from benchmarks.measure import Result, Timing


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def _fastest(timings: Mapping[str, Timing]) -> str:
    return min(timings, key=lambda name: timings[name].median)


def _milliseconds(timings: Mapping[str, Timing]) -> str:
    if not timings:
        return "none"
    best = timings[name := _fastest(timings)]
    return f"{_number(1e3 * best.median)} ± {best.spread / best.median:.0%} ({name})"


def speed_table(results: Sequence[Result]) -> str:
    rows = []
    for result in results:
        ours, ratio, verdict = result.ours[_fastest(result.ours)].median, "", ""
        if result.peers:
            speed = result.peers[_fastest(result.peers)].median / ours
            ratio = f"{speed:.2f}x"
            if result.target:
                verdict = f"{result.target:.2g}x: {'met' if speed >= result.target else 'missed'}"
        times = map(_milliseconds, (result.ours, result.peers))
        rate = _number(result.images / ours) if result.images else ""
        rows.append([result.name, rate, *times, ratio, verdict])
    return _table(["Work", "Images/s", "Ours, ms", "Fastest peer, ms", "Speed", "Target"], rows)


def detail_table(results: Sequence[Result]) -> str:
    rows = [
        [
            result.name,
            name,
            _number(1e3 * timing.median),
            f"{timing.first_call:.2f}",
            "" if timing.peak_bytes is None else f"{timing.peak_bytes / 2**20:,.0f}",
            "" if timing.score is None else f"{timing.score:.3f}",
        ]
        for result in results
        for name, timing in (result.ours | result.peers).items()
    ]
    return _table(["Work", "Contender", "ms", "First call, s", "Peak, MiB", "Score"], rows)


def scaling_table(results: Sequence[Result]) -> str:
    """GBGM's Tables VIII and IX, from one result for each batch size."""
    sizes, rows = np.array([result.images for result in results]), []
    for method in results[0].ours:
        times = np.array([1e3 * result.ours[method].median for result in results])
        fit = stats.linregress(np.log(sizes), np.log(times))
        figures = (times.min(), times.max(), times.mean(), 1e3 * np.mean(sizes / times))
        rows.append([method, *map(_number, figures), f"{fit.slope:.2f}", f"{fit.rvalue**2:.3f}"])
    return _table(
        ["Method", "Least, ms", "Most, ms", "Mean, ms", "Images/s", "Exponent", "R²"], rows
    )
