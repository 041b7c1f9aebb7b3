"""Bringing images to one size, on the host."""

import dataclasses
import math

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.bands import Bands
from gbgm_jax.data.decode.deep_images import EACH_ALONE, Scaling
from gbgm_jax.data.decode.images import decode
from gbgm_jax.data.sources import Source

_ASPECTS = (3 / 4, 4 / 3)
_CROP_ATTEMPTS = 10

Box = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.


@dataclasses.dataclass(frozen=True)
class Resizer:
    """Turns images of any size into uint8 arrays of one size.

    Attributes:
        size: The side in pixels, or the height if there is a `width`.
        mode: `crop` takes the central part, and `squash` takes the whole image.
        crop_fraction: The part of the shorter side that `crop` takes, above 0 and at most 1.
        interpolation: `nearest`, `bilinear`, `bicubic` or `lanczos`.
        scale: If given, images that come with a generator get a random resized crop instead,
            whose share of the area lies in this range.
        width: The width, if it is not `size`.
        channels: With 1, colour images become grey. Any others keep their channels.
    """

    size: int
    mode: str = "crop"
    crop_fraction: float = 1.0
    interpolation: str = "bilinear"
    scale: tuple[float, float] | None = None
    width: int = 0
    channels: int = 3

    @property
    def shape(self) -> tuple[int, int]:
        """The width and the height of what it makes."""
        return self.width or self.size, self.size

    @property
    def source_side(self) -> int:
        """The shorter side to decode an image at, so that any crop has enough pixels."""
        smallest = self.crop_fraction / 2
        if self.scale:
            smallest = min(smallest, math.sqrt(self.scale[0] * _ASPECTS[0]))
        return math.ceil(max(self.shape) / smallest)

    def __call__(
        self, image: Image.Image | Bands, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Crops and resizes one image.

        Args:
            image: An RGB image of any size, or `Bands`.
            rng: Draws the random resized crop, if there is a `scale`. Evaluation passes None.

        Returns:
            The pixels, as uint8 `[height, width, channels]`.
        """
        box: Box
        if self.scale and rng is not None:
            box = _random_box(rng, *image.size, self.scale, self.shape[0] / self.size)
        elif self.mode == "squash":
            box = (0, 0, *image.size)
        else:
            box = self._central_box(*image.size)
        resample = Image.Resampling[self.interpolation.upper()]
        if self.channels == 1 and isinstance(image, Image.Image):
            image = image.convert("L")
        return np.atleast_3d(np.asarray(image.resize(self.shape, resample, box)))

    def load(self, path: str, scaling: Scaling = EACH_ALONE) -> np.ndarray:
        """Reads an image as evaluation would see it.

        Args:
            path: The image's file.
            scaling: For an image with more than 8 bits a sample.

        Returns:
            The pixels, as for a call.
        """
        return self(decode(path, path, self.source_side, scaling))

    def read(
        self, source: Source, index: int, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The pixels of the example at `index` of a `source`, as a call with `rng` gives them."""
        return self(source.read(index, self.source_side)[0], rng)

    def _central_box(self, width: int, height: int) -> Box:
        """The region that resizing the shorter side and then cropping would show."""
        pairs, spans = list(zip((width, height), self.shape, strict=True)), []
        tight, wanted = min(pairs, key=lambda pair: pair[0] / pair[1])
        side = math.floor(wanted / self.crop_fraction)
        for length, shown in pairs:
            resized = max(shown, side * length // tight)
            start = round((resized - shown) / 2)
            spans.append((start * length / resized, (start + shown) * length / resized))
        (left, right), (top, bottom) = spans
        return left, top, right, bottom


def _random_box(
    rng: np.random.Generator, width: int, height: int, scale: tuple[float, float], usual: float
) -> Box:
    """Its width over its height varies around the `usual`."""
    for _ in range(_CROP_ATTEMPTS):
        area = width * height * rng.uniform(*scale)
        aspect = usual * _ASPECTS[0] * (_ASPECTS[1] / _ASPECTS[0]) ** rng.random()
        across, down = math.sqrt(area * aspect), math.sqrt(area / aspect)
        if across <= width and down <= height:
            break
    else:
        across = min(width, height * usual * _ASPECTS[1])
        down = min(height, width / usual / _ASPECTS[0])
    left, top = rng.uniform(0, width - across), rng.uniform(0, height - down)
    return left, top, min(left + across, width), min(top + down, height)
