"""Images with more than 8 bits a sample, as microscopes, scanners and editors write them."""

from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from gbgm_jax.errors import require
from gbgm_jax.extras import MissingExtraError, import_extra

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_LOSSLESS_IN_PILLOW = ("raw", "tiff_lzw", "tiff_adobe_deflate", "tiff_deflate", "packbits")
_COLOUR_MODES = {"MINISBLACK": "L", "MINISWHITE": "L", "RGB": "RGB", "SEPARATED": "CMYK"}
_LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}  # Pillow's layouts.
_MOST_PAGES_COUNTED = 4


class Scaling(NamedTuple):
    """How images with more than 8 bits a sample are brought to 8.

    Attributes:
        levels: The values that become black and white. Without them, integers of up to 16 bits
            have their type's range, floats from 0 to 1 have that range, and any other is an error.
            Under `bands`, there may be such a pair for each band, one after another.
        stretches: Any other is stretched from its own minimum to its maximum instead.
        first_band: A TIFF of more bands than can be shown gives its first, in place of an error.
        bands: If set, every image has this many channels, and none is taken for a colour.
    """

    levels: tuple[float, ...] = ()
    stretches: bool = False
    first_band: bool = False
    bands: int = 0

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Scaling":
        """From what JSON has `stored` of its fields."""
        return cls(
            tuple(stored["levels"]),
            stored["stretches"],
            stored["first_band"],
            stored.get("bands", 0),
        )

    def to_eight_bits(self, values: np.ndarray, bits: int | None) -> np.ndarray:
        """`values` as uint8. `bits` is the depth of unsigned integers, if it is at most 16."""
        fractional = values.dtype.kind == "f"
        if self.levels:
            lows, highs = np.reshape(self.levels, (-1, 2)).T.astype(float)
            shares = np.nan_to_num((values - lows) / (highs - lows))
            return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
        low, high = (0, 2**bits - 1) if bits else (float(values.min()), float(values.max()))
        if fractional and low >= 0 and high <= 1:
            low, high = 0, 1
        else:
            reason = f"its values run from {low:g} to {high:g}, unlike those of the other images"
            require(bits or self.stretches, f"{reason}; set data.levels=(LOW,HIGH)")
        return np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)


EACH_ALONE = Scaling(stretches=True)  # For an image that belongs to no set.
EARLY = Scaling(stretches=True, first_band=True)  # For runs before format version 3.


class Deep(NamedTuple):
    """A deep image as its file has it.

    Attributes:
        values: `[H, W, C]`, with a channel for each letter of `mode`.
        mode: `L`, `RGB` or `CMYK`.
        bits: The depth of unsigned integers, if it is at most 16.
        alpha: The opacity as uint8 `[H, W]`, if there is one.
        profile: Its ICC profile, if it has one.
        orientation: EXIF's.
        inverted: Whether zero is white.
        premultiplied: Whether `values` have been multiplied by the opacity.
    """

    values: np.ndarray
    mode: str
    bits: int | None
    alpha: np.ndarray | None
    profile: bytes | None
    orientation: int
    inverted: bool = False
    premultiplied: bool = False

    def image(self, scaling: Scaling) -> Image.Image:
        """The image at 8 bits, not yet turned upright."""
        pixels = scaling.to_eight_bits(self.values, self.bits)
        pixels = 255 - pixels if self.inverted else pixels
        image = Image.frombytes(self.mode, pixels.shape[1::-1], pixels.tobytes())
        if self.alpha is not None:
            image.putalpha(Image.fromarray(self.alpha))
            if self.premultiplied:
                premultiplied = Image.frombytes(f"{self.mode}a", image.size, image.tobytes())
                image = premultiplied.convert(f"{self.mode}A")
        image.info["icc_profile"] = self.profile
        image.getexif()[ExifTags.Base.Orientation] = self.orientation
        return image


def from_pillow(image: Image.Image, reopen: Callable[[], Image.Image], early: bool) -> Deep | None:
    """A file that Pillow has identified but not loaded, or None if it has at most 8 bits.

    Args:
        image: The file.
        reopen: Identifies it again.
        early: Keep only the high byte of a PNG with several channels, as Pillow does.
    """
    tiles = getattr(image, "tile", None)
    layout = tiles[0].args if image.format == "PNG" and tiles else ""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)[..., None]
    elif layout in _LOW_BYTES:
        values = _sixteen_bits(image, reopen(), layout)
    else:
        return None
    mode, alpha = "L" if values.shape[-1] < 3 else "RGB", None
    if values.shape[-1] > len(mode):
        values, alpha = values[..., :-1], (values[..., -1] >> 8).astype(np.uint8)
    elif "transparency" in image.info:
        alpha = np.uint8(255) * (values != image.info["transparency"]).any(-1)
    bits = None if image.mode == "F" else 16
    if early and layout in _LOW_BYTES:
        values, bits = values >> 8, 8
    turn = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return Deep(values, mode, bits, alpha, image.info.get("icc_profile"), turn)


def _sixteen_bits(image: Image.Image, again: Any, layout: str) -> np.ndarray:
    """Pillow keeps each sample's high byte. Told the other byte order, it keeps the low one."""
    high = np.asarray(image).astype(np.uint16)
    again.tile = [tile._replace(args=_LOW_BYTES[layout]) for tile in again.tile]
    low = np.asarray(again)
    if layout == "LA;16B":
        high, low = high[..., [0, 3]], low[..., [1, 3]]
    return high << 8 | low


def from_tiff(file: BinaryIO, name: str, max_pixels: int, first_band: bool) -> Deep | None:
    """Reads a TIFF that Pillow may refuse, or misread in silence.

    Args:
        file: Any file, at its start.
        name: What messages call it.
        max_pixels: A larger image is refused before it is decoded.
        first_band: As in `Scaling`.

    Returns:
        The first page, or None if the file is left to Pillow.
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
        colours = tifffile.PHOTOMETRIC(page.photometric).name
        has_alpha = bool(page.extrasamples and page.extrasamples[0])
        mode = _COLOUR_MODES.get(colours, "")
        bands = page.samplesperpixel - has_alpha
        three_greys = mode == "L" and bands == 3 and not (first_band or has_alpha)
        mode = "RGB" if three_greys else mode
        if not first_band:
            _require_one_picture(tiff, bands, len(mode) or bands)
        if np.max(page.bitspersample) <= 8 and not three_greys:
            return None
        fits = page.imagewidth * page.imagelength <= max_pixels and page.size <= 4 * max_pixels
        require(fits, f"it has more than the limit of {max_pixels:,} pixels")
        require(mode, f"deep TIFFs in {colours} are not supported")
        # The axes are planes, depth, rows, columns and samples; one of the outer two is unused.
        values = np.concatenate(list(page.asarray(squeeze=False)[:, 0]), axis=-1)
        bits = page.bitspersample if values.dtype.kind == "u" and page.bitspersample <= 16 else None
        alpha = None
        if has_alpha and mode != "CMYK":
            alpha = EACH_ALONE.to_eight_bits(values[..., len(mode)], bits)
        return Deep(
            values[..., : len(mode)],
            mode,
            bits,
            alpha,
            page.iccprofile,
            int(page.tags.valueof("Orientation", 1)),
            inverted=colours == "MINISWHITE",
            premultiplied=has_alpha and page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA,
        )


def _require_one_picture(tiff: Any, bands: int, shown: int) -> None:
    """Thumbnails and a pyramid's levels are smaller than the first page, and do not count."""
    first = tiff.pages.first
    pages = sum(page.shape == first.shape for page in tiff.pages[:_MOST_PAGES_COUNTED])
    advice = "save the one or three that matter as a grey or an RGB image"
    require(bands <= shown, f"it has {bands} bands; set data.channels={bands}, or {advice}")
    require(
        max(pages, first.imagedepth) == 1,
        f"it has several bands or pages; set data.channels, or {advice}",
    )


def _pillow_reads_rightly(file: BinaryIO) -> bool:
    """Whether a TIFF is one picture that has at most 8 bits a sample, or is plain 16-bit grey."""
    from PIL import TiffImagePlugin  # noqa: PLC0415 - importing it registers a reader

    try:
        image = TiffImagePlugin.TiffImageFile(file)
    except (SyntaxError, OSError, ValueError):  # Only tifffile can tell whether it is damaged.
        return False
    tags = image.tag_v2
    if image.is_animated or 0 in tags.get(TiffImagePlugin.EXTRASAMPLES, ()):  # Further bands.
        return False
    bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [1]))
    return bits <= 8 or (
        bits == 16
        and image.mode in ("I;16", "I;16B")
        and tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 1  # Zero is black.
        and image.info["compression"] in _LOSSLESS_IN_PILLOW
    )
