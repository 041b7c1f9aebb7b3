"""Bringing one image, or a mosaic of four, to a square with its boxes, on the host."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gbgm_jax.data.layouts.boxes import Objects

TILES = 4
LEAST_VISIBLE = 0.1  # A box with less of its area left in view is dropped.


@dataclasses.dataclass(frozen=True)
class Framing:
    """An image is made to fit a square of `size`, in the top left, or else `squash`ed to fill it.

    With a generator, it is also scaled by a factor from `scale` and placed at random. Four images
    meet with their corners at a random point in the middle of the square.
    """

    size: int
    fill: tuple[int, ...]
    squash: bool = False
    interpolation: str = "bilinear"
    scale: tuple[float, float] | None = None

    def __call__(
        self, scenes: Sequence[tuple[Image.Image, Objects]], rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray, Objects]:
        """The pixels, the `[4, 4]` windows that hold content, and the boxes that stay in view."""
        canvas = Image.new("RGB", (self.size, self.size), self.fill)
        windows, parts = np.zeros((TILES, 4), np.int32), []
        places = self._places([image for image, _ in scenes], rng)
        for window, (image, objects), (corner, sides) in zip(windows, scenes, places, strict=False):
            window[:] = np.clip([*corner, *(corner + sides)], 0, self.size)
            origin, zoom = np.tile(corner, 2), np.tile(sides / image.size, 2)
            region = np.clip((window - origin) / zoom, 0, image.size * 2).tolist()
            shown = (window[2:] - window[:2]).tolist()
            resample = Image.Resampling[self.interpolation.upper()]
            left, top = window[:2].tolist()
            canvas.paste(image.resize(shown, resample, tuple(region)), (left, top))
            whole = objects.boxes * zoom + origin
            cut = np.clip(whole, np.tile(window[:2], 2), np.tile(window[2:], 2))
            before, after = (np.prod(b[:, 2:] - b[:, :2], -1) for b in (whole, cut))
            moved = objects._replace(boxes=cut.astype(np.float32))
            parts.append(moved.at(after > LEAST_VISIBLE * before))
        return np.asarray(canvas), windows, Objects(*map(np.concatenate, zip(*parts, strict=True)))

    def _places(
        self, images: Sequence[Image.Image], rng: np.random.Generator | None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each image's top left corner, and its width and height, in pixels of the square."""
        side = self.size * (rng.uniform(*self.scale) if self.scale and rng is not None else 1)
        shapes = [np.ones(2) if self.squash else np.divide(i.size, max(i.size)) for i in images]
        sizes = [np.maximum(1, np.round(side * shape).astype(int)) for shape in shapes]
        if rng is None:
            return [(np.zeros(2, int), sizes[0])]
        if len(images) == 1:
            return [(np.round(rng.random(2) * (self.size - sizes[0])).astype(int), sizes[0])]
        centre = np.round(self.size * rng.uniform(0.25, 0.75, 2)).astype(int)
        before = ((1, 1), (0, 1), (1, 0), (0, 0))
        return [(centre - sides * step, sides) for sides, step in zip(sizes, before, strict=True)]
