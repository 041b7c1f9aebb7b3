"""Images whose channels are neither one nor three, which Pillow cannot hold."""

import dataclasses
from typing import BinaryIO

import numpy as np
from PIL import Image

from gbgm_jax.errors import require
from gbgm_jax.extras import import_extra

PILLOWS_CHANNELS = (1, 3)
_MOST_VALUES = 1_200_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Bands:
    """uint8 `[H, W, C]` `pixels`, with the few parts of a Pillow image that a classifier needs."""

    pixels: np.ndarray

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def resize(
        self,
        size: tuple[int, int],
        resample: Image.Resampling,
        box: tuple[float, float, float, float],
    ) -> np.ndarray:
        """Pillow's `resize`, for each band."""
        bands = map(Image.fromarray, np.moveaxis(self.pixels, -1, 0))
        return np.stack([band.resize(size, resample, box) for band in bands], -1)

    def tobytes(self) -> bytes:
        return self.pixels.tobytes()


def read_bands(file: BinaryIO, name: str, count: int) -> np.ndarray:
    """The `[H, W, count]` values of the TIFF called `name`, whose bands are samples or pages."""
    tifffile = import_extra("tifffile", "formats", f"reading {name}")
    import_extra("imagecodecs", "formats", f"reading {name}")
    with tifffile.TiffFile(file) as tiff:
        first = tiff.pages.first
        pages = [page for page in tiff.pages if page.shape == first.shape]  # Not thumbnails.
        found = len(pages) * first.imagedepth * first.samplesperpixel
        require(found == count, f"it has {found} bands, and data.channels is {count}")
        require(
            len(pages) * first.size <= _MOST_VALUES, f"it has more than {_MOST_VALUES:,} values"
        )
        # The axes are planes, depth, rows, columns and samples.
        values = np.concatenate([page.asarray(squeeze=False) for page in pages])
    return np.moveaxis(values, (2, 3), (0, 1)).reshape(*values.shape[2:4], count)
