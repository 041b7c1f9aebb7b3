"""Decoded images are kept within a limit, and change no batch."""

import os
import shutil

import chex
import numpy as np
import pytest
from PIL import Image

from gbgm_jax.data import FileSource, sources
from gbgm_jax.data.decoded import Remembering, Room
from gbgm_jax.data.sources import ArraySource
from gbgm_jax.errors import InputError
from gbgm_jax.study import compare
from tests.helpers import noise, small_config, small_dataset, small_trainer

RANDOM_CROPS = {"augment.crop": "resized", "train.steps": 9}  # Three epochs.


@pytest.fixture
def decodes(monkeypatch):
    paths, decode = [], sources.decode
    monkeypatch.setattr(sources, "decode", lambda *a: paths.append(a[0]) or decode(*a))
    return paths


def remembering(source, limit=1 << 20):
    kept = Remembering.of(source, Room())
    kept.keep_up_to(limit)
    return kept


def test_epochs_decode_each_file_once_and_get_the_same_batches(folder, decodes):
    def epochs(cache_mb):
        trainer = small_trainer(
            folder, RANDOM_CROPS | {"data.cache_mb": cache_mb, "data.workers": 0}
        )
        decodes.clear()
        return list(trainer.feed.shuffled(0, range(trainer.steps))), len(decodes)

    (kept, once), (fresh, always) = epochs(1), epochs(0)
    chex.assert_trees_all_equal(kept, fresh)
    assert (once, always) == (24 - 1, 72)  # Building the trainer has read the first file.


@pytest.mark.parametrize("overrides", [{}, RANDOM_CROPS | {"train.steps": 3}])
def test_a_set_that_is_read_once_is_not_kept(folder, overrides):
    trainer = small_trainer(folder, overrides)
    list(trainer.feed.shuffled(0, range(trainer.steps)))
    assert trainer.dataset.remembering[0].room.used == 0


@pytest.mark.parametrize("resident_mb", [0, 1])
def test_a_studys_runs_share_what_is_decoded(folder, tmp_path, decodes, resident_mb):
    study = {"study.methods": "none,cutout", "study.seeds": 2, "study.robustness": False}
    loading = {"data.resident_mb": resident_mb, "data.workers": 0}
    compare(small_config(folder, study | loading), tmp_path)
    later = [path for path in decodes if not path.endswith("000.png")]  # Each trainer sees those.
    assert max(map(later.count, later)) == 1


def test_past_the_limit_the_first_images_stay(folder, decodes):
    source = remembering(FileSource.unlabelled(sorted(map(str, folder.rglob("*.png")))), 10_000)
    for index in [*range(10), *range(10)]:
        source.read(index)
    assert 0 < source.room.used <= 10_000
    assert len(decodes) == 20 - 3


def test_a_changed_or_removed_file_is_read_again(tmp_path):
    path = tmp_path / "a.bmp"
    Image.fromarray(noise(8, 8, 3)).save(path)
    source, before = remembering(FileSource.unlabelled([str(path)])), path.stat()
    source.read(0)
    used, other = source.room.used, noise(8, 8, 3, seed=1)
    Image.fromarray(other).save(tmp_path / "b.bmp")
    os.utime(tmp_path / "b.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    shutil.move(tmp_path / "b.bmp", path)  # With the same size and date.
    np.testing.assert_array_equal(source.read(0)[0], other)
    assert source.room.used == used
    path.unlink()
    with pytest.raises(InputError, match=r"cannot read .*a\.bmp"):
        source.read(0)


def test_a_changed_mask_is_read_again(tmp_path):
    labels = np.uint8(np.arange(64).reshape(8, 8) % 3)
    for split, seed in (("train", 0), ("val", 1)):
        for name, pixels in (("images", noise(8, 8, 3, seed=seed)), ("masks", labels)):
            (tmp_path / split / name).mkdir(parents=True)
            Image.fromarray(pixels).save(tmp_path / split / name / "a.png")
    source = remembering(small_dataset(tmp_path, "segmentation").train)
    assert source.read(0) is source.read(0)
    Image.fromarray(2 - labels).save(tmp_path / "new.png")
    shutil.move(tmp_path / "new.png", tmp_path / "train" / "masks" / "a.png")
    np.testing.assert_array_equal(source.read(0)[1], 2 - labels)


def test_a_users_own_images_are_asked_for_each_time():
    images = noise(1, 8, 8, 3)
    source = remembering(ArraySource("train", images, np.zeros(1, np.int32)))
    source.read(0)
    assert source.room.used == 0
