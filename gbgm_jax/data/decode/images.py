"""The one place where image files become arrays."""

import contextlib
import functools
import io
import os
import struct
import warnings
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from gbgm_jax.data.decode.deep_images import open_deep_tiff, to_eight_bits
from gbgm_jax.errors import InputError, require

MAX_PIXELS = 300_000_000
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"),
)
# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000", "PPM", "TGA")
_DECODING_ERRORS = (
    *(OSError, EOFError, ValueError, LookupError, TypeError),
    *(SyntaxError, RuntimeError, struct.error),
)

File = tuple[str | BinaryIO, str]  # What to read, and its name in messages.

pi_heif.register_heif_opener()
# Pillow's own limit would refuse the photos of 200-megapixel phones.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def load_image(path: str | os.PathLike[str]) -> np.ndarray:
    """What a viewer shows, as uint8 `[H, W, 3]`: upright, in sRGB, with transparency on white."""
    return np.array(decode(path, os.fspath(path)))


def decode(
    file: str | os.PathLike[str] | BinaryIO, name: str, at_least: int | None = None
) -> Image.Image:
    """`load_image` as a Pillow image. A large JPEG may shrink, to sides of `at_least` or more."""
    with opened(file, name, at_least) as image:
        return _to_srgb(image)


def orientation(file: str | BinaryIO) -> int:
    """The EXIF orientation of a file that is known to decode: 1 means stored upright."""
    with Image.open(file, formats=_FORMATS) as image:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))


@contextlib.contextmanager
def opened(
    file: str | os.PathLike[str] | BinaryIO,
    name: str,
    at_least: int | None = None,
    raw: bool = False,
) -> Iterator[Image.Image]:
    """The upright image in its own mode; `raw` leaves a deep TIFF's values unscaled."""
    too_large = f"it has more than the limit of {MAX_PIXELS:,} pixels"
    try:
        with open(file, "rb") if isinstance(file, str | os.PathLike) else file as stream:
            deep = None if raw else open_deep_tiff(stream, MAX_PIXELS)
            image = deep or Image.open(stream, formats=_FORMATS)
            require(image.width * image.height <= MAX_PIXELS, too_large)
            if at_least:
                image.draft(None, (at_least, at_least))
            _scale_transparent_colour(image)
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read {name}: {too_large}") from error
    except UnidentifiedImageError as error:
        raise InputError(f"cannot read {name}: not an image in a supported format") from error
    except _DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name}: {reason}") from error


def _scale_transparent_colour(image: Image.Image) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but not the colour that is marked transparent."""
    colour, tiles = image.info.get("transparency"), getattr(image, "tile", None)
    if image.format != "PNG" or colour is None or not tiles:
        return
    layout = tiles[0].args
    if layout == "RGB;16B":
        image.info["transparency"] = tuple(value >> 8 for value in colour)
    elif layout in ("L;2", "L;4"):
        image.info["transparency"] = colour * (85 if layout == "L;2" else 17)


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _deep_grey(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    image = image.convert(mode)
    if profile and (transform := _profile_transform(profile, mode)):
        image = transform.apply(image)
    elif mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _deep_grey(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    grey = Image.fromarray(to_eight_bits(values, None if image.mode == "F" else 16))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@functools.lru_cache(maxsize=32)
def _profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB, and for a broken or mismatched profile, which viewers also pass over."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        target = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache, a transform can be shared between threads.
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except (OSError, ImageCms.PyCMSError):
        return None
