"""A grey page with the DCT coefficients and quantisation table of its last JPEG compression."""

import io
import tempfile
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsInt

import numpy as np
from einops import rearrange
from PIL import Image

from gbgm_jax.data.decode.images import identify, orientation
from gbgm_jax.extras import import_extra

# jpeglib keeps a file's metadata segments in C globals. It overruns them if two threads read at
# once, if there are too many, or if one is empty.
_READING, _MOST_SEGMENTS = threading.Lock(), 50


class Compressed(NamedTuple):
    grey: np.ndarray
    coefficients: np.ndarray  # Magnitudes up to 255, each in its block, over whole blocks.
    table: np.ndarray


def encode(image: Image.Image, quality: SupportsInt) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality), comment=b"")
    return file.getvalue()


def compress(image: Image.Image, qualities: Iterable[int]) -> Compressed:
    """Makes the image grey, and saves it once at each of one or more qualities."""
    image = image.convert("L")
    for quality in qualities:
        content = encode(image, quality)
        image = identify(io.BytesIO(content), "a page")
    return Compressed(np.asarray(image), *_read(content))


def as_stored(image: Image.Image, content: bytes, most_step: int) -> Compressed:
    """The file's own coefficients if it is an upright JPEG whose steps are within `most_step`.

    Any other page is saved once at quality 100, which keeps the traces of its history.
    """
    if content.startswith(b"\xff\xd8"):
        stored: Any = identify(io.BytesIO(content), "a page")
        channel, _, _, table = stored.layer[0]
        luminance = stored.mode in ("L", "RGB") and channel != ord("R")
        upright = orientation(io.BytesIO(content), "a page") == 1
        readable = len(stored.applist) < _MOST_SEGMENTS and all(data for _, data in stored.applist)
        if luminance and upright and readable and max(stored.quantization[table]) <= most_step:
            return Compressed(np.asarray(image.convert("L")), *_read(content))
    return compress(image, [100])


def _read(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    jpeglib = import_extra("jpeglib", "tampering", "reading a JPEG's coefficients")
    with tempfile.NamedTemporaryFile(suffix=".jpg") as file:  # jpeglib reads only from a path.
        file.write(content)
        file.flush()
        with _READING:  # The coefficients load later, and need no lock.
            jpeg = jpeglib.read_dct(file.name)
        magnitudes = np.minimum(np.abs(jpeg.Y), 255).astype(np.uint8)
        table = jpeg.qt[jpeg.quant_tbl_no[0]].astype(np.uint8)
    return rearrange(magnitudes, "h w y x -> (h y) (w x)"), table
