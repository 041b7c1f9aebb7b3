"""Where a compiled program's time goes on a CPU, by kind of operation.

    taskset -c 0 python -m benchmarks.profile step CONFIG [KEY=VALUE ...]
    taskset -c 0 python -m benchmarks.profile scoring CONFIG [KEY=VALUE ...]
    taskset -c 0 python -m benchmarks.profile gbgm COUNT SIDE BLOCK

Keep it to one core, where an operation's time does not include waiting for other threads.
"""

import argparse
import collections
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gbgm_jax import masks
from gbgm_jax.cli.memory import tune_memory
from gbgm_jax.config import load_config, resolve
from gbgm_jax.train.trainer import Trainer

# An operation is of the first kind whose pattern is found in it, or in what is fused into it.
_KINDS = {
    "products and convolutions": r" (dot|convolution)\(",
    "ranking": r"TopK| sort\(",
    "sums": r" (reduce|reduce-window)\(",
    "copies into another layout": r" (concatenate|pad|transpose|copy|gather|dynamic-slice)\(",
    "elementwise": r"",
}
_ONLY_CALLING = re.compile(r" (while|conditional|call)\(")  # Their parts are timed by themselves.
_WARM_CALLS, _TRACED_CALLS = 3, 5

Program = tuple[Any, Callable[[], object]]  # What was compiled, and a function that runs it.


def _of_trainer(what: str, spec: str, *settings: str) -> Program:
    overrides = {"data.source": "sample"} | dict(one.split("=", 1) for one in settings)
    trainer = Trainer(resolve(load_config(spec, overrides)))
    state = trainer.devices.replicate(trainer.initial_state(0))
    arguments: tuple[Any, ...]
    program: Any
    if what == "scoring":
        arguments = state.scored, next(trainer.evaluator.feed.in_order())
        program = trainer.evaluator.program
    else:
        arguments = state, *next(trainer.feed.shuffled(0, range(1)))
        program = trainer.devices.map(trainer.step)
    compiled = program.lower(*arguments).compile()
    return compiled, lambda: compiled(*arguments)


def _of_gbgm(count: int, side: int, block: int) -> Program:
    def masked(key: jax.Array, images: jax.Array) -> jax.Array:
        return masks.apply(images, masks.gbgm(key, images, block_size=block, stages=2))

    images = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    arguments = jax.random.key(0), jax.device_put(images)
    compiled = jax.jit(masked).lower(*arguments).compile()
    return compiled, lambda: compiled(*arguments)


def _kinds(text: str) -> dict[str, str]:
    """The kind of each operation in the `text` of a compiled program, by its name."""
    bodies = dict(re.findall(r"^%?(\S+) \(.*?\{\n(.*?)^\}", text, re.MULTILINE | re.DOTALL))
    kinds = {}
    for name, line in re.findall(r"^ +(?:ROOT )?%?(\S+) = (.*)", text, re.MULTILINE):
        if not _ONLY_CALLING.search(line):
            fused = "".join(bodies[one] for one in re.findall(r"calls=%?([\w.-]+)", line))
            kinds[name] = next(k for k, signs in _KINDS.items() if re.search(signs, line + fused))
    return kinds


def milliseconds_by_kind(compiled: Any, run: Callable[[], object]) -> dict[str, float]:
    for _ in range(_WARM_CALLS):
        jax.block_until_ready(run())
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for _ in range(_TRACED_CALLS):
                jax.block_until_ready(run())
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    kinds, totals = _kinds(compiled.as_text()), collections.defaultdict[str, float](float)
    lines = (line for plane in profile.planes for line in plane.lines)
    for event in (event for line in lines for event in line.events):
        if event.name in kinds:
            totals[kinds[event.name]] += event.duration_ns / 1e6 / _TRACED_CALLS
    return totals


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.profile", description=__doc__)
    parser.add_argument("what", choices=("step", "scoring", "gbgm"))
    parser.add_argument("words", nargs="+")
    given = parser.parse_args()
    tune_memory()
    if given.what == "gbgm":
        compiled, run = _of_gbgm(*map(int, given.words))
    else:
        compiled, run = _of_trainer(given.what, *given.words)
    totals = milliseconds_by_kind(compiled, run)
    whole = sum(totals.values())
    shares = ", ".join(f"{kind} {totals[kind] / whole:.0%}" for kind in _KINDS if totals[kind])
    scratch = compiled.memory_analysis().temp_size_in_bytes / 2**20
    print(f"{whole:,.2f} ms, and {scratch:,.0f} MiB of scratch space: {shares}")


if __name__ == "__main__":
    main()
