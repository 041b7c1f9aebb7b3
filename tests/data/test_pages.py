import io
import sys

import lmdb
import numpy as np
import pytest
from PIL import Image
from scipy import fft, ndimage

from gbgm_jax.data.decode import jpeg
from gbgm_jax.data.parallel import in_parallel
from gbgm_jax.errors import InputError
from gbgm_jax.tasks.tampering.crops import random_crop
from gbgm_jax.tasks.tampering.text import guess_text
from gbgm_jax.tasks.tiles import tiles
from tests.helpers import noise, small_dataset

PAGE = Image.fromarray(noise(40, 52, 3) // 4 + 96)


def opened(source):
    return small_dataset(source, "tampering")


def saved(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def marks(index):
    return Image.fromarray(np.uint8(255) * (np.indices((40, 52))[0] < index))


def write_database(folder, count, without=""):
    folder.mkdir(parents=True)
    values = {"num-samples": str(count).encode()}
    for i in range(count):
        values |= {f"image-{i:09}": saved(PAGE, "JPEG"), f"label-{i:09}": saved(marks(i))}
    with lmdb.open(str(folder)) as database, database.begin(write=True) as transaction:
        for key in values.keys() - {without}:
            transaction.put(key.encode(), values[key])


def test_doctampers_databases(tmp_path):
    for name, count in {"TrainingSet": 4, "TestingSet": 1, "FCD": 2, "SCD": 3}.items():
        write_database(tmp_path / f"DocTamperV1-{name}", count)
    (tmp_path / "DocTamperV1-SCD/text_masks").mkdir()
    marks(7).save(tmp_path / "DocTamperV1-SCD/text_masks/000000002.png")
    dataset = opened(tmp_path)
    read = [dataset.eval.read(index)[1] for index in range(len(dataset.eval))]
    assert len(dataset.train) == 4
    assert [page.group for page in read] == ["TestingSet", *["FCD"] * 2, *["SCD"] * 3]
    assert (read[-1].tampered.sum(), read[-1].text.sum(), read[0].text) == (2 * 52, 7 * 52, None)


def test_a_damaged_database_is_named(tmp_path):
    write_database(tmp_path / "gap", 5, without="label-000000002")
    dataset = opened(tmp_path / "gap")
    with pytest.raises(InputError, match="has no label-000000002"):
        [s.read(i) for s in (dataset.train, dataset.eval) for i in range(len(s))]
    write_database(tmp_path / "short", 50)
    with (tmp_path / "short/data.mdb").open("r+b") as file:
        file.truncate(20_000)
    with pytest.raises(InputError, match="cut short"):
        opened(tmp_path / "short")


def test_folders_with_text_masks_and_a_mask_of_another_size(tmp_path):
    for split in ("train", "val"):
        for folder, image in {"images": PAGE, "masks": marks(3), "text_masks": marks(5)}.items():
            (tmp_path / split / folder).mkdir(parents=True)
            image.save(tmp_path / split / folder / "a.png")
    marks(3).resize((8, 8)).save(tmp_path / "val/masks/a.png")
    dataset = opened(tmp_path)
    found = dataset.train.read(0)[1]
    assert (found.tampered.sum(), found.text.sum()) == (3 * 52, 5 * 52)
    with pytest.raises(InputError, match=r"val/masks/a.png is 8x8"):
        dataset.eval.read(0)


def test_coefficients_are_those_of_the_pixels():
    page = jpeg.compress(PAGE, [90, 80])
    assert page.coefficients.shape == (40, 56)
    stored = Image.open(io.BytesIO(jpeg.encode(PAGE, 80))).quantization[0]
    assert page.table.ravel().tolist() == stored
    expected = np.abs(fft.dctn(page.grey[8:16, 24:32] - 128.0, norm="ortho")) / page.table
    np.testing.assert_array_equal(page.coefficients[8:16, 24:32], expected.round())


def turned():
    exif = Image.Exif()
    exif[0x0112] = 3
    return saved(PAGE, "JPEG", quality=90, exif=exif)


@pytest.mark.parametrize(
    ("content", "own"),
    [
        (saved(PAGE, "JPEG", quality=90), True),
        (saved(PAGE, "JPEG", quality=90, progressive=True), True),
        (saved(PAGE, "JPEG", quality=20), False),
        (saved(PAGE.convert("CMYK"), "JPEG", quality=90), False),
        (saved(PAGE, "JPEG", quality=90, keep_rgb=True), False),
        (saved(PAGE, "JPEG", quality=90, extra=b"\xff\xe5\x00\x04ab" * 60), False),
        (saved(PAGE, "JPEG", quality=90, extra=b"\xff\xfe\x00\x02", comment=b"a" * 999), False),
        (turned(), False),
        (saved(PAGE), False),
    ],
    ids=["plain", "progressive", "coarse", "cmyk", "rgb", "markers", "empty", "turned", "png"],
)
def test_a_pages_own_coefficients_are_used_only_where_they_fit(content, own):
    assert jpeg.as_stored(PAGE, content, 63).table.max() == (24 if own else 1)


def test_threads_can_read_pages_with_different_metadata():
    files = [saved(PAGE, "JPEG", quality=90, comment=b"a" * size) for size in (1, 60_000)]
    pages = list(in_parallel(lambda i: jpeg.as_stored(PAGE, files[i % 2], 63), range(600), 8))
    assert len({page.coefficients.tobytes() for page in pages}) == 1


@pytest.mark.parametrize("size", [(1, 3), (40, 52)])
def test_text_is_where_nearby_grey_levels_span_more_than_60(size):
    grey = noise(*size) // 4 + 9
    np.testing.assert_array_equal(guess_text(grey), ndimage.morphological_gradient(grey, 5) > 60)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jpeglib", None)
    with pytest.raises(InputError, match=r"\[tampering\]"):
        jpeg.compress(PAGE, [90])


@pytest.mark.parametrize("size", [(1, 1), (64, 64), (65, 200), (333, 71)])
def test_tiles_lie_on_the_grid_and_answer_for_each_pixel_once(size):
    covered = np.zeros(size, int)
    for top, left, rows, cols in tiles(*size, 64):
        assert top % 8 == left % 8 == 0 <= min(*rows, *cols) and max(*rows, *cols) <= 64
        covered[top + rows[0] : top + rows[1], left + cols[0] : left + cols[1]] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize("aligned", [True, False])
def test_a_crop_knows_whether_it_is_on_the_grid(aligned):
    rows, cols = np.indices((90, 90), np.uint8)
    maps = np.stack([rows == 40, rows, cols], -1, dtype=np.uint8)
    rng, seen = np.random.default_rng(0), []
    for _ in range(20):
        pixels, part, on_grid = random_crop(Image.fromarray(maps), maps, 32, aligned, None, rng)
        np.testing.assert_array_equal(pixels, part)
        assert on_grid == (not (part[0, 0, 1:] % 8).any())
        seen.append(on_grid)
    assert all(seen) == aligned


def test_the_default_text_mask_finds_ink_and_not_grain():
    page = noise(40, 40) // 8 + 200
    page[20, 10:30] = 30
    assert Image.fromarray(guess_text(page)).getbbox() == (8, 18, 32, 23)
