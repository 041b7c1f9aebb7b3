"""Data are known by their content."""

import shutil

import numpy as np
import pytest
from PIL import Image

from gbgm_jax.data import contents
from gbgm_jax.data.class_matching import match_classes
from gbgm_jax.errors import InputError
from tests.data.layouts import opened, put
from tests.helpers import noise, write_classes


@pytest.fixture(params=["decoded", "hashed", "large", "many"])
def size(request, monkeypatch):
    """Makes a small set count as past each of the limits in turn."""
    if request.param != "decoded":
        monkeypatch.setattr(contents, "DECODED", (0, 0))
    if limits := {"large": (1000, 0), "many": (70, 0)}.get(request.param):
        monkeypatch.setattr(contents, "HASHED", limits)
        monkeypatch.setattr("gbgm_jax.data.dataset.HASHED", limits)
        monkeypatch.setattr(contents, "SAMPLED", 4)
    return request.param


def pictures_of(source):
    return {source.read(index)[0].tobytes() for index in range(len(source))}


@pytest.mark.parametrize("tuning", [False, True])
def test_copies_stay_on_one_side_of_a_drawn_split(tmp_path, size, tuning):
    labels = np.random.default_rng(0).integers(2, size=(20, 3))
    for number, copy in np.ndindex(20, 3):
        ending = ("png", "bmp", "tif")[copy] if size == "decoded" else "png"
        put(tmp_path / f"{labels[number, copy]}/{copy}/{number}.{ending}", noise(8, 8, seed=number))
    for number in range(20, 40):
        put(tmp_path / f"{number % 2}/{number}.png", noise(8, 8, seed=number))
    dataset = opened(tmp_path, tuning=tuning)
    assert not pictures_of(dataset.train) & pictures_of(dataset.eval)
    assert dataset.copies == 0 < len(dataset.eval)


def test_copies_join_the_groups_that_hold_them(tmp_path):
    rows = ["path,label,group"]
    for index in range(40):  # Groups 2k and 2k + 1 share a picture.
        put(tmp_path / f"{index}.png", noise(8, 8, seed=index - (index % 4 == 2)))
        rows.append(f"{index}.png,{'ab'[index // 20]},g{index // 2}")
    put(tmp_path / "t.csv", "\n".join(rows))
    for seed in range(5):
        held = opened(tmp_path / "t.csv", split_seed=seed).eval
        assert len({int(held.name(i)[:-4]) // 4 for i in range(len(held))}) * 4 == len(held) == 8


def test_copies_across_given_splits_are_counted(tmp_path, size):
    write_classes(tmp_path / "train", {"a": 80, "b": 4})
    write_classes(tmp_path / "val", {"a": 4, "b": 4}, seed=1)
    for name in ("010.png", "011.png"):
        shutil.copy(tmp_path / "train/a" / name, tmp_path / "val/b")
    assert opened(tmp_path).copies == 2


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path, size):
    for split in ("train", "val"):
        write_classes(tmp_path / "first" / split, {"a": 5, "b": 5}, seed=len(split))
    before = opened(tmp_path / "first").fingerprint
    root = shutil.copytree(tmp_path / "first", tmp_path / "copy/in/a/wrapper")
    (root / "val").rename(root / "Test_Set")
    assert opened(tmp_path / "copy").fingerprint == before

    def changed():
        return [part for part, digest in opened(root).fingerprint.items() if before[part] != digest]

    Image.new("RGB", (16, 16)).save(root / "train/a/001.png")  # It is not in the sample.
    assert changed() == ["training images"]
    (root / "Test_Set/a/004.png").rename(root / "Test_Set/b/00.png")
    assert changed() == ["training images", "evaluation labels"]


LABELS = ["tench, Tinca tinca", "goldfish, Carassius auratus", "crane", "crane", "jack-o'-lantern"]
IMAGENET = LABELS + [f"thing {number}" for number in range(5, 1000)]


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["0", "1", "10", "100", "2"], [0, 1, 10, 100, 2]),
        (["Goldfish", "Tinca_tinca", "jack-o-lantern", "unicorn"], [1, 0, 4, -1]),
        (["001_goldfish", "3 crane"], [1, 3]),
        (["n01443537", "n03888257-parachute"], [1, 701]),
        ([f"x{number:03}" for number in range(1000)], list(range(1000))),
    ],
)
def test_folders_are_matched_to_pretrained_classes(names, numbers):
    assert match_classes(names, IMAGENET, []).tolist() == numbers


@pytest.mark.parametrize(
    ("names", "cause"), [(["crane"], "could be the model's 2 or 3"), (["1", "1000"], "from 0")]
)
def test_a_folder_that_could_be_another_class_is_named(names, cause):
    with pytest.raises(InputError, match=cause):
        match_classes(names, IMAGENET, [])
