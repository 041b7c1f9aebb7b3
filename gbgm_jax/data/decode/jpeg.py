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
_START_OF_SCAN, _FIRST_METADATA = 0xDA, 0xE0  # Markers.


class Compressed(NamedTuple):
    """A page as its last JPEG compression left it.

    Attributes:
        grey: The pixels, as uint8 `[H, W]`.
        coefficients: The DCT coefficients' magnitudes, cut off at 255, each at its place in its
            block of 8x8. They are uint8, with `H` and `W` rounded up to whole blocks.
        table: The quantisation steps, as uint8 `[8, 8]`.
    """

    grey: np.ndarray
    coefficients: np.ndarray
    table: np.ndarray


def encode(image: Image.Image, quality: SupportsInt) -> bytes:
    """The bytes of `image` as a JPEG file, at a `quality` from 0 to 100."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(quality), comment=b"")
    return file.getvalue()


def compress(image: Image.Image, qualities: Iterable[int]) -> Compressed:
    """Makes `image` grey, and saves it at each of one or more `qualities`, from 0 to 100."""
    image = image.convert("L")
    for quality in qualities:
        content = encode(image, quality)
        image = identify(io.BytesIO(content), "a page")
    return Compressed(np.asarray(image), *_read(content))


def as_stored(image: Image.Image, content: bytes, most_step: int) -> Compressed:
    """A page with its file's own coefficients, where those can be used.

    Any other page is saved once at quality 100, which keeps the traces of its history.

    Args:
        image: The decoded page.
        content: The bytes of its file. Only an upright JPEG's coefficients can be used.
        most_step: The largest quantisation step that they may have.
    """
    if content.startswith(b"\xff\xd8"):
        stored: Any = identify(io.BytesIO(content), "a page")
        channel, _, _, table = stored.layer[0]
        luminance = stored.mode in ("L", "RGB") and channel != ord("R")
        upright = orientation(io.BytesIO(content), "a page") == 1
        readable = _safe_for_jpeglib(content)
        if luminance and upright and readable and max(stored.quantization[table]) <= most_step:
            return Compressed(np.asarray(image.convert("L")), *_read(content))
    return compress(image, [100])


def _safe_for_jpeglib(content: bytes) -> bool:
    """Whether a JPEG's header has few metadata segments, and no empty one. Pillow hides those."""
    place, count = 2, 0
    while place + 4 <= len(content) and content[place] == 0xFF:
        marker, length = content[place + 1], int.from_bytes(content[place + 2 : place + 4])
        if marker == _START_OF_SCAN:
            return count < _MOST_SEGMENTS
        if length <= 2:
            break
        count += marker >= _FIRST_METADATA
        place += 2 + length
    return False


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
