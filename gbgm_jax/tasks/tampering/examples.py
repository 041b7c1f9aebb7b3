"""A page as the network's inputs, on the host: all changes to pixels come before compression."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np
from PIL import Image

from gbgm_jax.augment.pipeline import Augmentation
from gbgm_jax.data import Examples, Source
from gbgm_jax.data.decode import jpeg
from gbgm_jax.data.layouts.pages import Marks
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.models.heads.adcd import MOST_STEP
from gbgm_jax.streams import Stream
from gbgm_jax.target import Target, host_device
from gbgm_jax.tasks.tampering.crops import random_crop, window
from gbgm_jax.tasks.tampering.distortions import distorted
from gbgm_jax.tasks.tampering.options import TamperingOptions
from gbgm_jax.tasks.tampering.scores import GROUP
from gbgm_jax.tasks.tampering.text import guess_text
from gbgm_jax.tasks.tiles import tiles
from gbgm_jax.trees import HostArrays


def _maps(image: Image.Image, marks: Marks) -> np.ndarray:
    """`[H, W, 3]` bytes: tampered, text, and on the page."""
    text = guess_text(np.asarray(image.convert("L"))) if marks.text is None else marks.text
    return np.stack([marks.tampered, text, np.ones_like(text)], -1, dtype=np.uint8)


@dataclasses.dataclass(frozen=True, eq=False)
class PageExamples:
    """Makes training crops of `size`, scaled by a factor from `scale`, and tiles to score."""

    size: int
    scale: tuple[float, float] | None
    augmentation: Augmentation
    options: TamperingOptions

    def _qualities(self, rng: np.random.Generator, count: int) -> list[int]:
        return list(rng.integers(*self.options.quality, size=count, endpoint=True))

    @functools.cached_property
    def _augment(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        def both(seed: jax.Array, image: jax.Array, maps: jax.Array) -> tuple[jax.Array, jax.Array]:
            key = jax.random.key(seed)
            return self.augmentation(key, image)[0], self.augmentation.follow(key, maps)

        return jax.jit(both)

    def for_training(self, source: Source) -> Examples:
        """A random crop of each page of `source`, augmented and then saved as JPEG."""

        def make(index: int, rng: np.random.Generator | None) -> HostArrays:
            rng = rng or np.random.default_rng(index)
            image, marks = source.read(index)
            aligned = rng.random() >= self.options.misaligned
            pixels, maps, aligned = random_crop(
                image, _maps(image, marks), self.size, aligned, self.scale, rng
            )
            if self.options.turns:
                quarters = int(rng.integers(4))
                pixels, maps = np.rot90(pixels, quarters), np.rot90(maps, quarters)
            if self.options.distortion and rng.random() < self.options.distortion:
                pixels = distorted(pixels, aligned, rng)
            device = host_device()
            with jax.default_device(device), Target.of(device).chosen():
                seed = np.int32(rng.integers(2**31))
                pixels, moved = jax.device_get(self._augment(seed, pixels, maps))
            # A flip keeps the grid. A warp does not, and it shows in the page's area.
            aligned &= moved[..., 2].sum() == maps[..., 2].sum()
            qualities = self._qualities(rng, int(rng.integers(*self.options.passes, endpoint=True)))
            page = jpeg.compress(Image.fromarray(pixels), qualities)
            return page._asdict() | {"maps": moved, "aligned": np.array(aligned)}

        return Examples(len(source), make, random=True)

    def for_scoring(self, source: Source, workers: int | None) -> Examples:
        """One example for each tile, so every page is read once beforehand for its size."""

        def outline(index: int) -> tuple[int, int, str]:
            image, marks = source.read(index)
            return image.height, image.width, marks.group

        bar = with_progress("reading pages", outline, range(len(source)), workers, leave=False)
        heights, widths, groups = zip(*bar, strict=True)
        side, columns = self.options.eval_size, set(groups)
        places = [
            (index, tile)
            for index, size in enumerate(zip(heights, widths, strict=True))
            for tile in tiles(*size, side)
        ]

        @functools.lru_cache(maxsize=4)
        def whole(index: int) -> tuple[jpeg.Compressed, np.ndarray]:
            image, marks = source.read(index)
            if not self.options.eval_passes:
                return jpeg.as_stored(image, marks.content, MOST_STEP), _maps(image, marks)
            qualities = self._qualities(
                Stream.SCORING_MASKS.generator(0, index), self.options.eval_passes
            )
            return jpeg.compress(image, qualities), _maps(image, marks)

        def make(place: int, rng: np.random.Generator | None) -> HostArrays:
            index, tile = places[place]
            page, maps = whole(index)
            return {
                "grey": window(page.grey, tile.top, tile.left, side, 255),
                "coefficients": window(page.coefficients, tile.top, tile.left, side),
                "table": page.table,
                "maps": window(maps, tile.top, tile.left, side),
                "own": np.array([tile.rows, tile.cols], np.int32),
                "corner": np.array([tile.top, tile.left], np.int32),
                "page": np.array(index, np.int32),
                **{GROUP + group: np.array(group == groups[index]) for group in columns},
            }

        def counts_only(statistics: HostArrays) -> HostArrays:
            return {key: value for key, value in statistics.items() if key != "suspected"}

        return Examples(len(places), make, finish=counts_only)
