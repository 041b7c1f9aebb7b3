"""A pixel means the same in every file."""

import imagecodecs
import numpy as np
import pytest
import tifffile

from gbgm_jax.cli import main
from gbgm_jax.data import load_image
from gbgm_jax.errors import InputError
from gbgm_jax.train import train
from tests.data.layouts import opened
from tests.helpers import noise, small_config

RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    else:
        tifffile.imwrite(path, values, photometric="rgb" if values.ndim == 3 else None)


def write_set(root, low, high, dtype, ending, channels=0, count=2):
    """Class `cold` has the lower half of the range, and `warm` the upper one."""
    for split in ("train", "val"):
        for half, name in enumerate(("cold", "warm")):
            for index in range(count):
                values = low + (high - low) * (half + np.roll(RAMP, index)) / 2
                values = np.dstack([values] * channels) if channels else values
                write(root / split / name / f"{index}.{ending}", values.astype(dtype))


def shown(source, index):
    return np.asarray(source.read(index)[0])[..., 1]


@pytest.mark.parametrize(
    ("low", "high", "dtype", "ending", "channels"),
    [
        (29_800, 30_200, np.uint16, "png", 0),
        (29_800, 30_200, np.uint16, "png", 3),
        (0, 1023, np.uint16, "tif", 0),
        (0, 4095, np.uint16, "png", 3),
        (0, 4095, np.uint16, "tif", 3),
        (-1000, 400, np.int16, "tif", 0),
        (293.0, 293.5, np.float32, "tif", 0),
        (10**9, 10**9 + 500, np.int32, "tif", 0),
    ],
)
def test_a_set_has_one_range(tmp_path, low, high, dtype, ending, channels):
    write_set(tmp_path, low, high, dtype, ending, channels)
    dataset = opened(tmp_path)
    assert dataset.scaling.levels == (low, high)
    np.testing.assert_allclose(shown(dataset.eval, 0), 127.5 * RAMP, atol=1.2)
    np.testing.assert_allclose(shown(dataset.eval, 2), 127.5 * (1 + RAMP), atol=1.2)


def test_the_range_is_the_training_splits_and_passes_over_dead_pixels(tmp_path):
    write_set(tmp_path, 29_800, 30_200, np.uint16, "png", count=8)
    frame = np.full((16, 16), 30_000, np.uint16)
    frame[0, :2] = 0, 65_535
    write(tmp_path / "train/cold/faulty.png", frame)
    write(tmp_path / "val/cold/0.png", frame * 0 + 31_000)
    dataset = opened(tmp_path)
    assert (dataset.scaling.levels, shown(dataset.eval, 0).min()) == ((29_800, 30_200), 255)
    assert shown(opened(tmp_path, levels=(30_000, 34_000)).eval, 0).min() == 64


def test_deep_images_among_ordinary_ones_keep_their_black(tmp_path):
    write_set(tmp_path, 1000, 4000, np.uint16, "png")
    write(tmp_path / "train/cold/photo.png", noise(16, 16))
    assert opened(tmp_path).scaling.levels == (0, 4095)
    write(tmp_path / "train/cold/scan.tif", (1000 * RAMP - 500).astype(np.int16))
    with pytest.raises(InputError, match=r"data\.levels=\(LOW,HIGH\)"):
        opened(tmp_path)


def test_a_range_for_ordinary_images_is_reported(folder):
    assert "applies only to deep images" in opened(folder, levels=(0, 99)).summary


def test_the_range_stays_with_the_run_and_the_export(tmp_path, capsys):
    write_set(tmp_path / "data", 29_800, 30_200, np.uint16, "png", count=8)
    config = small_config(tmp_path / "data", {"train.steps": 40})
    assert train(config, tmp_path / "run")["metrics"]["top1"] == 1
    assert main(["export", f"--workdir={tmp_path / 'run'}"]) == 0
    for model in (f"--workdir={tmp_path / 'run'}", f"--weights={tmp_path / 'run/export'}"):
        for name in ("cold", "warm"):  # Stretched by itself, each would look like the other.
            capsys.readouterr()
            assert main(["predict", model, str(tmp_path / f"data/val/{name}/0.png")]) == 0
            assert capsys.readouterr().out.splitlines()[1].split(",")[1] == name


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16, 16, 5), {"photometric": "minisblack", "planarconfig": "contig"}),
        ((5, 16, 16), {"photometric": "minisblack", "planarconfig": "separate"}),
        ((16, 16, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        ((5, 16, 16), {}),
        ((16, 16, 5), {}),
        ((2, 16, 16), {"imagej": True}),
    ],
)
def test_no_band_of_a_tiff_is_dropped(tmp_path, shape, options, dtype):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape).astype(dtype), **options)
    with pytest.raises(InputError, match=r"a\.tif: it has .* bands"):
        load_image(tmp_path / "a.tif")


@pytest.mark.parametrize("channels", [2, 4])
def test_a_16_bit_png_with_opacity_keeps_its_low_bytes(tmp_path, channels):
    values = np.dstack([30_000 + 255 * RAMP] * channels).round().astype(np.uint16)
    values[..., -1] = 65_535
    write(tmp_path / "a.png", values)
    loaded = load_image(tmp_path / "a.png", levels=(30_000, 30_255))
    np.testing.assert_array_equal(loaded[..., 0], (255 * RAMP).round())
