"""Bringing an image and its label map to one size, on the host, without changing their shape."""

import dataclasses

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.label_maps import IGNORED


@dataclasses.dataclass(frozen=True)
class Canvas:
    """Puts an image in the top left of a square, with `fill` and ignored labels in the rest.

    Attributes:
        size: The shorter side to which images are brought, and the side of a random crop.
        whole_size: The side of the square for a whole image, which shrinks further to fit it.
        scale: If given, images that come with a generator are scaled by a factor in this range,
            and cropped.
        shorter_side: In place of `size` as the shorter side. 0 is each image's own.
    """

    size: int
    whole_size: int
    fill: tuple[int, ...]
    interpolation: str = "bilinear"
    scale: tuple[float, float] | None = None
    shorter_side: int | None = None

    def __call__(
        self,
        image: Image.Image,
        labels: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
    ) -> dict[str, np.ndarray]:
        """`image`, any `labels`, and `extent`: the height and width that the content takes."""
        side = self.size if self.scale else self.whole_size
        if self.scale and rng is not None:
            scaled = self.scaled_size(image.size, factor=rng.uniform(*self.scale))
        else:
            scaled = self.scaled_size(image.size, most=side)
        corner = 0 * scaled if rng is None else rng.integers(np.maximum(scaled - side, 0) + 1)
        return self.part(image, labels, scaled, corner, side)

    def scaled_size(
        self, size: tuple[int, int], factor: float = 1.0, most: float = np.inf
    ) -> np.ndarray:
        """The width and height for an image of this `size`: times a `factor`, and at `most` so."""
        shorter = self.size if self.shorter_side is None else self.shorter_side or min(size)
        zoom = min(shorter / min(size) * factor, most / max(size))
        return np.maximum(1, np.round(np.array(size) * zoom).astype(int))

    def part(
        self,
        image: Image.Image,
        labels: np.ndarray | None,
        scaled: np.ndarray,
        corner: np.ndarray,
        side: int,
    ) -> dict[str, np.ndarray]:
        """As a call: the square of this `side` at the `corner` (x, y) of the `scaled` image."""
        shown = np.minimum(scaled - corner, side)
        box = tuple((np.array([corner, corner + shown]) * image.size / scaled).ravel().tolist())

        def placed(picture: Image.Image, method: str, fill: tuple[int, ...]) -> np.ndarray:
            canvas = Image.new(picture.mode, (side, side), fill)
            canvas.paste(picture.resize(shown.tolist(), Image.Resampling[method.upper()], box))
            return np.asarray(canvas)

        example = {"image": placed(image, self.interpolation, self.fill)}
        if labels is not None:
            example["labels"] = placed(Image.fromarray(labels), "nearest", (IGNORED,))
        return example | {"extent": shown[::-1].astype(np.int32)}
