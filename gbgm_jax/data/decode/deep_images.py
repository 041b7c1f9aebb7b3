"""Images with more than 8 bits a sample, as microscopes, scanners and editors write them."""

from typing import BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image

from gbgm_jax.errors import require

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_MODES = {"MINISBLACK": "L", "MINISWHITE": "L", "RGB": "RGB", "SEPARATED": "CMYK"}


def to_eight_bits(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Scales by the range of `bits`. Other data are stretched, as scientific viewers do, except
    for floats that lie between 0 and 1."""
    fractional = values.dtype.kind == "f"
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = (0, 2**bits - 1) if bits else (float(values.min()), float(values.max()))
    if fractional and low >= 0 and high <= 1:
        low, high = 0, 1
    return np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)


def open_deep_tiff(file: BinaryIO, max_pixels: int) -> Image.Image | None:
    """The first page at 8 bits, or None for any other kind of file.

    Pillow refuses many deep TIFFs, and misreads others without a word.
    """
    signature = file.read(4)
    file.seek(0)
    if signature not in _TIFF_SIGNATURES:
        return None
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if np.max(page.bitspersample) <= 8:
            return None
        if page.imagewidth * page.imagelength > max_pixels or page.size > 4 * max_pixels:
            raise Image.DecompressionBombError
        colours = tifffile.PHOTOMETRIC(page.photometric).name
        require(colours in _COLOUR_MODES, f"deep TIFFs in {colours} are not supported")
        # The axes are planes, depth, rows, columns and samples; one of the outer two is unused.
        planes = page.asarray(squeeze=False)[:, 0]
        values = np.concatenate(list(planes), axis=-1)
        bits = page.bitspersample if values.dtype.kind == "u" and page.bitspersample <= 16 else None
        mode = _COLOUR_MODES[colours]
        pixels = to_eight_bits(values[..., : len(mode)], bits)
        pixels = 255 - pixels if colours == "MINISWHITE" else pixels
        image = Image.frombytes(mode, values.shape[1::-1], pixels.tobytes())
        if page.extrasamples and page.extrasamples[0] and mode != "CMYK":
            image.putalpha(Image.fromarray(to_eight_bits(values[..., len(mode)], bits)))
            if page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA:
                premultiplied = Image.frombytes(f"{mode}a", image.size, image.tobytes())
                image = premultiplied.convert(f"{mode}A")
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image
