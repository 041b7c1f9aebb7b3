"""Images with more than 8 bits a sample, as microscopes, scanners and editors write them."""

from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from gbgm_jax.errors import require
from gbgm_jax.extras import MissingExtraError, import_extra

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOSSLESS_IN_PILLOW = ("raw", "tiff_lzw", "tiff_adobe_deflate", "tiff_deflate", "packbits")
_COLOUR_MODES = {"MINISBLACK": "L", "MINISWHITE": "L", "RGB": "RGB", "SEPARATED": "CMYK"}


def to_eight_bits(values: np.ndarray, bits: int | None = None) -> np.ndarray:
    """Returns `values`, of any shape, as uint8.

    Args:
        values: Integers or floats. NaN and infinities count as 0.
        bits: If given, 0 to `2**bits - 1` is the range. Otherwise floats that all lie from 0 to 1
            have that range, and other data are stretched, as scientific viewers do.
    """
    fractional = values.dtype.kind == "f"
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = (0, 2**bits - 1) if bits else (float(values.min()), float(values.max()))
    if fractional and low >= 0 and high <= 1:
        low, high = 0, 1
    return np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)


def open_deep_tiff(file: BinaryIO, name: str, max_pixels: int) -> Image.Image | None:
    """Reads a TIFF with more than 8 bits a sample, which Pillow may refuse or misread in silence.

    Args:
        file: Any file, at its start.
        name: What messages call it.
        max_pixels: A larger image is refused before it is decoded.

    Returns:
        The first page at 8 bits, or None if the file is left to Pillow.
    """
    if file.read(4) not in _TIFF_SIGNATURES:
        return None
    file.seek(0)
    try:
        tifffile = import_extra("tifffile", "formats", f"reading {name}")
        # Without it, tifffile would report most compressed files as if they were damaged.
        import_extra("imagecodecs", "formats", f"reading {name}")
    except MissingExtraError:
        if _pillow_reads_rightly(file):
            return None
        raise
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        if np.max(page.bitspersample) <= 8:
            return None
        fits = page.imagewidth * page.imagelength <= max_pixels and page.size <= 4 * max_pixels
        require(fits, f"it has more than the limit of {max_pixels:,} pixels")
        colours = tifffile.PHOTOMETRIC(page.photometric).name
        require(colours in _COLOUR_MODES, f"deep TIFFs in {colours} are not supported")
        # The axes are planes, depth, rows, columns and samples; one of the outer two is unused.
        planes = page.asarray(squeeze=False)[:, 0]
        values = np.concatenate(list(planes), axis=-1)
        bits = page.bitspersample if values.dtype.kind == "u" and page.bitspersample <= 16 else None
        mode = _COLOUR_MODES[colours]
        pixels = to_eight_bits(values[..., : len(mode)], bits)
        if colours == "MINISWHITE":
            pixels = 255 - pixels
        height, width = values.shape[:2]
        image = Image.frombytes(mode, (width, height), pixels.tobytes())
        if page.extrasamples and page.extrasamples[0] and mode != "CMYK":
            image.putalpha(Image.fromarray(to_eight_bits(values[..., len(mode)], bits)))
            if page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA:
                premultiplied = Image.frombytes(f"{mode}a", image.size, image.tobytes())
                image = premultiplied.convert(f"{mode}A")
        image.info["icc_profile"] = page.iccprofile
        image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return image


def _pillow_reads_rightly(file: BinaryIO) -> bool:
    """Whether a TIFF has at most 8 bits a sample, or is plain 16-bit grey."""
    from PIL import TiffImagePlugin  # noqa: PLC0415 - importing it registers a reader

    try:
        image = TiffImagePlugin.TiffImageFile(file)
    except (SyntaxError, OSError, ValueError):  # Only tifffile can tell whether it is damaged.
        return False
    tags = image.tag_v2
    bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1]))
    return bits <= 8 or (
        bits == 16
        and image.mode in ("I;16", "I;16B")
        and tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 1  # Zero is black.
        and image.info["compression"] in _LOSSLESS_IN_PILLOW
    )
