"""Times every mask, drawn and applied under jit, against one elementwise pass over the batch.

    python benchmarks/masks.py [FOLDER]

The images come from FOLDER, or else from the bundled sample.
"""

import functools
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from gbgm_jax import augment, masks
from gbgm_jax.data import Resizer
from gbgm_jax.data.folders import image_paths
from gbgm_jax.data.sources import open_sample

SHAPES = ((128, 32), (32, 224))
ROUNDS, CALLS = 7, 20


def batch_of(count: int, side: int) -> jax.Array:
    resizer = Resizer(side)
    if len(sys.argv) > 1:
        images = [resizer.load(path) for path in image_paths([Path(sys.argv[1])])[:count]]
    else:
        sample = open_sample()[0]
        images = [resizer(sample.read(index)[0]) for index in range(count)]
    return jax.device_put(np.stack([images[index % len(images)] for index in range(count)]))


def masked(mask: Callable[..., jax.Array], key: jax.Array, images: jax.Array) -> jax.Array:
    return masks.apply(images, mask(key, images))


def microseconds(functions: dict[str, Any], images: jax.Array) -> dict[str, list[float]]:
    """The functions take turns, so that a noisy moment does not fall on one of them."""
    key = jax.random.key(0)
    compiled = {name: jax.jit(function) for name, function in functions.items()}
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(ROUNDS):
        for name, function in compiled.items():
            jax.block_until_ready(function(key, images))
            for _ in range(CALLS):
                start = time.perf_counter()
                jax.block_until_ready(function(key, images))
                times[name].append(1e6 * (time.perf_counter() - start))
    return times


def main() -> None:
    functions: dict[str, Any] = {"one pass": lambda key, images: images ^ 1}
    functions |= {name: functools.partial(masked, mask) for name, mask in masks.MASKS.items()}
    functions["autoaugment"] = augment.autoaugment
    results = [microseconds(functions, batch_of(*shape)) for shape in SHAPES]
    print(f"jax {jax.__version__}, {jax.devices()[0].device_kind}, {platform.machine()}\n")
    print("| Work |", *(f"{n}x{side}x{side}, µs | Passes |" for n, side in SHAPES))
    print("| --- |", *["---: | ---: |"] * len(SHAPES))
    for name in functions:
        cells = []
        for times in results:
            low, median, high = np.percentile(times[name], [25, 50, 75])
            passes = median / np.median(times["one pass"])
            cells.append(f"{median:,.0f} ± {(high - low) / 2:,.0f} | {passes:.1f} |")
        print(f"| {name} |", *cells)


if __name__ == "__main__":
    main()
