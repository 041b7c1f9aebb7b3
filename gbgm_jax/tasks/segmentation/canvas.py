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
    """

    size: int
    whole_size: int
    fill: tuple[int, ...]
    interpolation: str = "bilinear"
    scale: tuple[float, float] | None = None

    def __call__(
        self,
        image: Image.Image,
        labels: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
    ) -> dict[str, np.ndarray]:
        """`image`, any `labels`, and `extent`: the height and width that the content takes."""
        sides = np.array(image.size)
        factor, side = self.size / sides.min(), self.size if self.scale else self.whole_size
        if self.scale and rng is not None:
            factor *= rng.uniform(*self.scale)
        else:
            factor = min(factor, side / sides.max())
        scaled = np.maximum(1, np.round(sides * factor).astype(int))
        shown = np.minimum(scaled, side)
        corner = 0 * shown if rng is None else rng.integers(scaled - shown + 1)
        box = tuple((np.array([corner, corner + shown]) * sides / scaled).ravel().tolist())

        def placed(picture: Image.Image, method: str, fill: tuple[int, ...]) -> np.ndarray:
            canvas = Image.new(picture.mode, (side, side), fill)
            canvas.paste(picture.resize(shown.tolist(), Image.Resampling[method.upper()], box))
            return np.asarray(canvas)

        example = {"image": placed(image, self.interpolation, self.fill)}
        if labels is not None:
            example["labels"] = placed(Image.fromarray(labels), "nearest", (IGNORED,))
        return example | {"extent": shown[::-1].astype(np.int32)}
