"""The one place where image files become arrays. It leaves Pillow's settings as they are."""

import contextlib
import functools
import io
import math
import os
import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from gbgm_jax.data.decode.bands import read_bands
from gbgm_jax.data.decode.deep_images import EACH_ALONE, Deep, Scaling, from_pillow, from_tiff
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import MissingExtraError, import_extra

MAX_PIXELS = 300_000_000
EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".tga"),
)
# Listed, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000", "PPM", "TGA")
_HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)", re.DOTALL)
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS:,} pixels"
_LIFTING = threading.Lock()
_DECODING_ERRORS = (
    *(OSError, EOFError, ValueError, LookupError, TypeError),
    *(SyntaxError, RuntimeError, struct.error),
)

File = tuple[str | BinaryIO, str]  # What to read, and its name in messages.
Readable = str | os.PathLike[str] | BinaryIO  # A stream is closed once it has been read.


def load_image(path: str | os.PathLike[str], levels: tuple[float, ...] = ()) -> np.ndarray:
    """Reads an image as a viewer shows it: upright, in sRGB, with transparency on white.

    Args:
        path: An image file of up to 300 million pixels. Its content decides the format.
        levels: For more than 8 bits a sample, the values that become black and white. By default
            they follow from this file alone, so give them for the images of a set.

    Returns:
        The pixels, as uint8 `[H, W, 3]`.

    Raises:
        InputError: The file cannot be read, or its format needs an extra that is not installed.
    """
    return np.array(decode(path, os.fspath(path), scaling=EACH_ALONE._replace(levels=levels)))


def lift_pillows_limit() -> None:
    """Raises Pillow's own limit to `MAX_PIXELS`, and silences its warning about large images.

    That holds for the whole process, so it is for programs to call, and not for libraries.
    """
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(
    file: Readable, name: str, at_least: int | None = None, scaling: Scaling = EACH_ALONE
) -> Image.Image:
    """`load_image` as a Pillow image in RGB. The arguments are those of `opened`."""
    with opened(file, name, at_least, scaling) as image:
        return to_srgb(image)


def band_values(file: Readable, name: str, count: int) -> np.ndarray:
    """The `[H, W, count]` values of the TIFF called `name`."""
    with _reading(file, name) as stream:
        return read_bands(stream, name, count)


def deep_values(file: Readable, name: str) -> np.ndarray | None:
    """The `[H, W, C]` values of the file called `name`; None if it has at most 8 bits a sample."""
    with _reading(file, name) as stream:
        found = _open(stream, name, EACH_ALONE)
        return found.values if isinstance(found, Deep) and found.values.itemsize > 1 else None


def distinct_pixels(path: str) -> bytes:
    """Bytes that are equal for the same picture in any format, at its full depth."""
    values = deep_values(path, path)
    pixels = load_image(path) if values is None else values.astype(np.float64)
    return repr(pixels.shape).encode() + pixels.tobytes()


def orientation(file: Readable, name: str) -> int:
    """The EXIF orientation of the file called `name`, from 1 to 8. 1 means stored upright."""
    with _reading(file, name) as stream:
        return int(identify(stream, name).getexif().get(ExifTags.Base.Orientation, 1))


@contextlib.contextmanager
def opened(
    file: Readable, name: str, at_least: int | None = None, scaling: Scaling | None = EACH_ALONE
) -> Iterator[Image.Image]:
    """Yields the upright image in its own mode. A failure becomes an `InputError` that names it.

    Args:
        file: A path or a binary stream.
        name: What messages call the file.
        at_least: If given, a large JPEG may be decoded smaller, with sides of this or more.
        scaling: For an image with more than 8 bits a sample. None leaves its values as they are.
    """
    with _reading(file, name) as stream:
        image = _open(stream, name, scaling) if scaling else identify(stream, name)
        if isinstance(image, Deep):
            image = image.image(scaling if scaling and image.bits != 8 else EACH_ALONE)
        if at_least:
            image.draft(None, (at_least, at_least))
        # AVIF's decoder stops at half of Pillow's limit, which a 48-megapixel photo is past.
        if image.format == "AVIF" and 2 * math.prod(image.size) > (Image.MAX_IMAGE_PIXELS or 0):
            with _without_pillows_limit():
                image.load()
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def _open(stream: BinaryIO, name: str, scaling: Scaling) -> Deep | Image.Image:
    if deep := from_tiff(stream, name, MAX_PIXELS, scaling.first_band):
        return deep
    image = identify(stream, name)
    return from_pillow(image, lambda: identify(stream, name), scaling.first_band) or image


def identify(stream: BinaryIO, name: str) -> Image.Image:
    """Reads the header of the file called `name`, and returns an image that loads on first use.

    It stands in for `Image.open`, whose limit would refuse the photos of 200-megapixel phones.
    """
    stream.seek(0)
    for reader in _readers(stream.read(16), name):
        try:
            image = _read_header(reader, stream)
        except SyntaxError:  # Pillow's way to say that the file is in another format.
            continue
        require(image.width * image.height <= MAX_PIXELS, _TOO_LARGE)
        return image
    raise InputError("not an image in a supported format")


def _read_header(reader: Callable[[BinaryIO, str], Image.Image], stream: BinaryIO) -> Image.Image:
    """Some readers apply Pillow's limit themselves, and then get a second try without it."""
    stream.seek(0)
    with contextlib.suppress(Image.DecompressionBombError, Image.DecompressionBombWarning):
        return reader(stream, "")
    stream.seek(0)
    with _without_pillows_limit():
        return reader(stream, "")


@contextlib.contextmanager
def _without_pillows_limit() -> Iterator[None]:
    with _LIFTING:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _readers(start: bytes, name: str) -> Iterator[Callable[[BinaryIO, str], Image.Image]]:
    """The readers that may know a file which begins with `start`."""
    Image.preinit()
    for form in _FORMATS:
        if form not in Image.OPEN:
            Image.init()
        reader, accepts = Image.OPEN[form]
        if accepts is None or accepts(start) is True:  # Text means that the codec is absent.
            yield reader
    if _HEIF_SIGNATURE.match(start):  # Last, because some AVIF files begin in the same way.
        yield import_extra("pi_heif", "formats", f"reading {name}").HeifImageFile


@contextlib.contextmanager
def _reading(file: Readable, name: str) -> Iterator[BinaryIO]:
    try:
        with open(file, "rb") if isinstance(file, str | os.PathLike) else file as stream:
            yield stream
    except MissingExtraError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"cannot read {name}: {_TOO_LARGE}") from error
    except _DECODING_ERRORS as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise InputError(f"cannot read {name}: {reason}") from error


def to_srgb(image: Image.Image) -> Image.Image:
    """An `image` of any mode as RGB, by its colour profile and with transparency on white."""
    profile = image.info.get("icc_profile")
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    image = image.convert(mode)
    transform = _profile_transform(profile, mode) if profile else None
    if transform:
        image = transform.apply(image)
    elif mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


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
