import contextlib
import struct
import sys
import warnings
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from gbgm_jax.data import Resizer, load_image
from gbgm_jax.data.decode.images import MAX_PIXELS, lift_pillows_limit, opened
from gbgm_jax.errors import InputError
from gbgm_jax.extras import MissingExtraError
from tests.helpers import ROOT, noise

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)
PICTURE = noise(2, 3, 3).repeat(16, 0).repeat(16, 1)


def reloaded(path, image, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    loaded = load_image(path)
    assert (loaded.dtype, loaded.shape[-1]) == (np.uint8, 3)
    return loaded.astype(int)


def png(width, height, bits, colour_type, rows=b"", transparent=None):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))
    key = chunk(b"tRNS", transparent) if transparent else b""
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + key
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(
    "ending", ["png", "bmp", "gif", "tif", "ppm", "tga", "jp2", "jpg", "webp", "avif"]
)
def test_common_formats(tmp_path, ending):
    lossy = ending in ("jpg", "webp", "avif")
    assert np.abs(reloaded(tmp_path / f"a.{ending}", PICTURE) - PICTURE).mean() <= 6 * lossy


def test_the_content_decides_the_format_not_the_ending(tmp_path):
    np.testing.assert_array_equal(reloaded(tmp_path / "a.JPEG", PICTURE, format="png"), PICTURE)


@pytest.mark.parametrize(
    ("ending", "values"),
    [
        ("png", RAMP.astype(np.uint16) * 257),
        ("pgm", RAMP.astype(np.uint16) * 257),
        ("tif", RAMP.astype(np.uint16) * 257),
        ("tif", (RAMP.astype(np.uint16) * 257).astype(">u2")),
        ("tif", RAMP.astype(np.float32) / 255),
        ("tif", RAMP.astype(np.float32) * 7 - 300),
        ("tif", RAMP.astype(np.int32) * 1000),
    ],
)
def test_deep_grey_images(tmp_path, ending, values):
    np.testing.assert_array_equal(reloaded(tmp_path / f"a.{ending}", values)[..., 1], RAMP)


DEEP = PICTURE.astype(np.uint16) * 257


@pytest.mark.parametrize(
    ("values", "options", "shown"),
    [
        (DEEP, {"compression": "lzw"}, PICTURE),
        (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, PICTURE),
        (PICTURE / 255, {"photometric": "rgb"}, PICTURE),
        (np.rot90(DEEP), {"extratags": [(274, "H", 1, 6)]}, PICTURE),
        (DEEP[..., 0] >> 4, {"bitspersample": 12}, PICTURE[..., :1]),
        (~DEEP[..., 0], {"photometric": "miniswhite"}, PICTURE[..., :1]),
        (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}, PICTURE),
        (np.float32(RAMP / 255), {"byteorder": ">", "compression": "zlib"}, RAMP[..., None]),
        (RAMP.astype(np.uint32) << 24, {}, RAMP[..., None]),
        (np.dstack([DEEP, DEEP[..., 0] * 0]), {"extrasamples": ["unassalpha"]}, 255),
        (np.full((2, 2, 4), 30000, np.uint16), {"extrasamples": ["assocalpha"]}, 255),
    ],
)
def test_deep_tiffs(tmp_path, monkeypatch, values, options, shown):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    loaded = load_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(loaded, np.broadcast_to(shown, loaded.shape))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with contextlib.suppress(MissingExtraError):  # It may ask for the extra, but never misread.
        np.testing.assert_array_equal(load_image(tmp_path / "a.tif"), loaded)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"tile": (16, 16)}, {"extratags": [(274, "H", 1, 6)]}],
    ids=["plain", "big-endian", "tiled", "turned"],
)
def test_16_bit_grey_tiffs_need_no_extra(tmp_path, monkeypatch, compression, options):
    values = np.random.default_rng(0).integers(0, 2**16, (20, 35), np.uint16)
    predictor = compression == "lzw"
    tifffile.imwrite(
        tmp_path / "a.tif", values, compression=compression, predictor=predictor, **options
    )
    expected = load_image(tmp_path / "a.tif")
    monkeypatch.setitem(sys.modules, "tifffile", None)
    np.testing.assert_array_equal(load_image(tmp_path / "a.tif"), expected)


def test_a_phones_heic_is_upright():
    """The file is PICTURE, stored on its side."""
    assert np.abs(load_image(ROOT / "tests/data/turned.heic") - PICTURE.astype(int)).mean() < 2


def test_a_dark_16_bit_image_stays_dark(tmp_path):
    assert reloaded(tmp_path / "a.png", RAMP.astype(np.uint16) * 16).max() == 16


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(tmp_path, ending, orientation):
    turned = PICTURE.swapaxes(0, 1)
    stored = [
        *(PICTURE, PICTURE[:, ::-1], PICTURE[::-1, ::-1], PICTURE[::-1]),
        *(turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1]),
    ][orientation - 1]
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.abs(reloaded(tmp_path / f"a.{ending}", stored, exif=exif) - PICTURE).mean() < 6


def test_transparency_shows_white(tmp_path):
    rgba = np.array([[[10, 20, 30, 255], [10, 20, 30, 0], [0, 0, 0, 128]]], np.uint8)
    assert reloaded(tmp_path / "a.png", rgba).tolist() == [[[10, 20, 30], [255] * 3, [127] * 3]]
    palette = Image.fromarray(np.array([[0, 1]], np.uint8))
    palette.putpalette([9, 9, 9, 200, 0, 0])
    assert reloaded(tmp_path / "b.png", palette, transparency=0).tolist() == [
        [[255] * 3, [200, 0, 0]]
    ]


@pytest.mark.parametrize(
    "content",
    [
        png(2, 1, 4, 0, b"\x00\x13", b"\x00\x03"),
        png(2, 1, 16, 0, b"\x00\x11\x11\x33\x33", b"\x33\x33"),
        png(2, 1, 16, 2, b"\x00" + b"\x11" * 6 + b"\x33\x44" * 3, b"\x33\x44" * 3),
    ],
    ids=["grey4", "grey16", "rgb16"],
)
def test_a_transparent_colour_at_any_depth(tmp_path, content):
    (tmp_path / "a.png").write_bytes(content)
    assert load_image(tmp_path / "a.png").tolist() == [[[17] * 3, [255] * 3]]


@pytest.mark.parametrize(("mode", "ending"), [("CMYK", "jpg"), ("CMYK", "tif"), ("LAB", "tif")])
def test_other_colour_spaces(tmp_path, mode, ending):
    image = Image.fromarray(PICTURE).convert(mode)
    assert np.abs(reloaded(tmp_path / f"a.{ending}", image) - PICTURE).mean() < 3


def test_a_colour_profile_is_applied_and_a_broken_one_is_not(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same profile under another name, with its red and blue primaries exchanged.
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    shown = reloaded(tmp_path / "a.png", PICTURE, icc_profile=swapped)
    assert np.abs(shown - PICTURE[..., ::-1]).max() <= 1
    np.testing.assert_array_equal(
        reloaded(tmp_path / "b.png", PICTURE, icc_profile=b"junk"), PICTURE
    )


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an image"),
        (b"<html>", "not an image"),
        (b"II*\0\x08\0\0\0", ""),
        (png(18_000, 18_000, 8, 0), "more than the limit"),
        (png(99_000, 99_000, 8, 0), "more than the limit"),
    ],
    ids=["empty", "text", "tiff", "large", "huge"],
)
def test_bad_files_are_named(tmp_path, content, reason):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png: .*{reason}"):
        load_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("error")
def test_200_megapixels_are_read_without_a_warning(tmp_path):
    (tmp_path / "a.png").write_bytes(png(16_000, 12_500, 1, 0, bytes(2001 * 12_500)))
    with opened(tmp_path / "a.png", "a.png") as image:
        assert image.size == (16_000, 12_500)


@pytest.mark.filterwarnings("error")
def test_pillows_limit_does_not_apply_to_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    for ending in ("jpg", "png", "avif", "tif", "webp", "gif"):
        assert reloaded(tmp_path / f"a.{ending}", PICTURE).shape == PICTURE.shape
    assert load_image(ROOT / "tests/data/turned.heic").shape == PICTURE.shape
    assert Image.MAX_IMAGE_PIXELS == 100


def test_pillows_limit_can_be_lifted_for_the_process(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with warnings.catch_warnings():
        lift_pillows_limit()
    assert Image.MAX_IMAGE_PIXELS == MAX_PIXELS
    np.testing.assert_array_equal(reloaded(tmp_path / "a.tif", PICTURE), PICTURE)


def test_a_large_jpeg_decoded_small_looks_the_same(tmp_path):
    Image.fromarray(PICTURE).resize((1500, 1000)).save(tmp_path / "a.jpg")
    resizer = Resizer(32, crop_fraction=0.875)
    full = resizer(Image.fromarray(load_image(tmp_path / "a.jpg")))
    assert np.abs(resizer.load(str(tmp_path / "a.jpg")).astype(int) - full).mean() < 1


@pytest.mark.parametrize("size", [(1, 1), (1, 5000), (700, 3)])
def test_extreme_shapes_resize(size):
    resizer, image = Resizer(8, crop_fraction=0.9, scale=(0.5, 1)), Image.new("RGB", size, "red")
    for rng in (None, np.random.default_rng(0)):
        np.testing.assert_array_equal(resizer(image, rng), np.broadcast_to([255, 0, 0], (8, 8, 3)))
