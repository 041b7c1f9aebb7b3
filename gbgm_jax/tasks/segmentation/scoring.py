"""The examples that a segmenter is scored on: whole images, or windows that cover them.

Each has the `index` of its image, the `region` of that image's pixels which it answers for, and the
`box` that shows this region in its own pixels. Both are left, top, right and bottom.
"""

import functools
from typing import NamedTuple

import numpy as np

from gbgm_jax.data import Examples, Source
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.tasks.segmentation.canvas import Canvas
from gbgm_jax.tasks.segmentation.scores import results_of
from gbgm_jax.tasks.tiles import tiles
from gbgm_jax.trees import HostArrays

_KEPT_IMAGES = 4  # An image's windows come one after another.


class _Window(NamedTuple):
    corner: np.ndarray
    region: np.ndarray


def _windows(size: tuple[int, int], scaled: np.ndarray, side: int) -> list[_Window]:
    found = []
    for tile in tiles(int(scaled[1]), int(scaled[0]), side):
        corner = np.array([tile.left, tile.top])
        region = np.round((corner + np.transpose([tile.cols, tile.rows])) * size / scaled)
        if (region[1] > region[0]).all():  # An enlarged image may have more windows than pixels.
            found.append(_Window(corner, region.astype(np.int32)))
    return found


def scored_examples(
    source: Source, canvas: Canvas, num_classes: int, in_windows: bool, workers: int | None
) -> Examples:
    """The images of `source` on this `canvas`, in order.

    Args:
        source: Images with label maps of `num_classes`.
        canvas: Its `whole_size` is the side of each example.
        num_classes: How many classes the model has.
        in_windows: Whether to cover an image that does not fit, or else to shrink it. Windows need
            every image to be read once beforehand, for its size.
        workers: The threads that do so.
    """
    read, side = functools.lru_cache(_KEPT_IMAGES)(source.read), canvas.whole_size
    most = np.inf if in_windows else side

    def windows_of(index: int) -> list[_Window]:
        size = read(index)[0].size
        return _windows(size, canvas.scaled_size(size, most=most), side)

    counts = np.ones(len(source), int)
    if in_windows:
        counts[:] = list(
            with_progress(
                "reading",
                lambda index: len(windows_of(index)),
                range(len(source)),
                workers,
                leave=False,
            )
        )
    indices = np.repeat(np.arange(len(source)), counts)
    firsts = np.cumsum(counts) - counts

    def make(place: int, rng: np.random.Generator | None) -> HostArrays:
        index = int(indices[place])
        image = read(index)[0]
        scaled = canvas.scaled_size(image.size, most=most)
        corner, region = _windows(image.size, scaled, side)[place - firsts[index]]
        box = np.clip(region * scaled / image.size - corner, 0, side)
        return {
            "image": canvas.part(image, None, scaled, corner, side)["image"],
            "index": np.array(index, np.int32),
            "region": region.ravel(),
            "box": box.ravel().astype(np.float32),
        }

    def finish(statistics: HostArrays) -> HostArrays:
        return results_of(statistics, read(int(statistics["index"]))[1], num_classes)

    return Examples(len(indices), make, finish=finish)
