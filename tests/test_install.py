"""What each kind of install can do, in a process from which the other packages are hidden."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.helpers import ROOT, noise

HIDING = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        spec = super().find_spec(name, path, target)
        package = name.partition(".")[0]
        installed = "site-packages" in repr(spec)  # Unlike the standard library.
        return None if installed and ({hidden}) else spec

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""
JAX_AND_ITS_OWN = ("jax", "jaxlib", "ml_dtypes", "numpy", "opt_einsum")
OF_EXTRAS = (
    *("array_record", "importlib_resources", "tensorflow", "tensorflow_datasets", "imagecodecs"),
    *("pi_heif", "tifffile", "faster_coco_eval", "dm_pix", "jpeglib", "lmdb", "chex"),
)
PICTURE = noise(2, 3, 3).repeat(16, 0).repeat(16, 1)


def run(code, folder, hidden="False"):
    """`hidden` is a condition on `package`, the name under which a library is imported."""
    command = [sys.executable, "-c", HIDING.format(hidden=hidden) + code]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


def test_masks_and_augmentations_need_only_jax(tmp_path):
    code = """
import importlib.util, jax
from gbgm_jax import augment, masks

assert not importlib.util.find_spec("flax")
key, images = jax.random.key(0), jax.numpy.ones((2, 32, 32, 3))

def step(key, images):
    return masks.apply(augment.random_flip(key, images), masks.gbgm(key, images, ratio=0.25))

print(jax.jit(step)(key, images).shape)
labels, keep = jax.numpy.eye(2), masks.cutout(key, images)
more = {**dict.fromkeys(augment.MIXES, (labels,)), "mix_masked": (labels, keep)}
for name in set(augment.__all__) - {"MIXES"}:
    jax.eval_shape(getattr(augment, name), key, images, *more.get(name, ()))
for function in masks.MASKS.values():
    jax.eval_shape(function, key, images)
"""
    assert run(code, tmp_path, f"package not in {JAX_AND_ITS_OWN}") == "(2, 32, 32, 3)\n"


WITHOUT_EXTRAS = """
import numpy as np
from PIL import Image
from gbgm_jax.data import load_image, open_dataset
from gbgm_jax.data.decode.jpeg import compress
from gbgm_jax.data.layouts.mask_folders import list_mask_folders
from gbgm_jax.data.layouts.pages import list_pages
from gbgm_jax.data.options import DataOptions
from gbgm_jax.errors import InputError

np.save("read.npy", [load_image(f"a.{ending}") for ending in ("jpg", "png", "tif")])
for attempt in (
    lambda: load_image("deep.tif"),
    lambda: open_dataset(DataOptions(source="photos", skip_unreadable=True)),
    lambda: list_mask_folders(DataOptions(source="scenes")),
    lambda: open_dataset(DataOptions(source="tfds:swatches", tfds_dir="sets")),
    lambda: compress(Image.new("L", (8, 8)), [90]),
    lambda: list_pages(DataOptions(source="pages")),
):
    try:
        attempt()
        print("no error")
    except InputError as error:
        print(error)
"""


def test_without_extras_common_images_are_read_and_the_rest_say_what_to_install(tmp_path):
    for folder in ("photos/a", "photos/b", "scenes/images", "scenes/masks", "pages"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("a.jpg", "a.png", "a.tif", *(f"photos/{c}/{i}.png" for c in "ab" for i in "123")):
        Image.fromarray(PICTURE).save(tmp_path / name)
    for name in ("images/1.png", "images/2.png", "masks/1.png"):
        Image.fromarray(PICTURE[..., 0] % 2).save(tmp_path / "scenes" / name)
    for name in ("photos/a/4.heic", "scenes/masks/2.heic"):
        shutil.copy(ROOT / "tests/data/turned.heic", tmp_path / name)
    tifffile.imwrite(tmp_path / "deep.tif", PICTURE.astype(np.uint16) * 257)
    (tmp_path / "pages/data.mdb").touch()

    lines = run(WITHOUT_EXTRAS, tmp_path, f"package in {OF_EXTRAS}").splitlines()

    jpeg, png, tiff = np.load(tmp_path / "read.npy")
    assert np.abs(jpeg - PICTURE.astype(int)).mean() < 6
    np.testing.assert_array_equal([png, tiff], [PICTURE, PICTURE])
    advice = r".* needs (\w+): run `pip install '\.\[(\w+)\]'` in the project's folder"
    assert [re.sub(advice, r"\1 from \2", line) for line in lines] == [
        "tifffile from formats",
        "pi_heif from formats",
        "pi_heif from formats",
        "tensorflow_datasets from records",
        "jpeglib from tampering",
        "lmdb from tampering",
    ]


def test_importing_and_decoding_leave_pillows_globals_alone(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg")
    tifffile.imwrite(tmp_path / "deep.tif", PICTURE.astype(np.uint16), compression="lzw")
    shutil.copy(ROOT / "tests/data/turned.heic", tmp_path / "a.heic")
    code = """
import warnings, jax  # JAX and NumPy add filters of their own.
from PIL import Image

def settings():
    return Image.MAX_IMAGE_PIXELS, dict(Image.OPEN), dict(Image.EXTENSION), list(warnings.filters)

before = settings()
from gbgm_jax.data import load_image
assert settings() == before
Image.init()  # Pillow registers its own readers when one is first needed, whoever calls it.
before = settings()
for name in ("a.jpg", "deep.tif", "a.heic"):
    load_image(name)
assert settings() == before
"""
    run(code, tmp_path)


@pytest.fixture(scope="module")
def project():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_every_extra_that_a_message_names_is_in_all(project):
    code = "".join(path.read_text() for path in (ROOT / "gbgm_jax").rglob("*.py"))
    named = set(re.findall(r'import_extra\(\s*"[\w.]+",\s*"(\w+)"', code))
    (everything,) = project["optional-dependencies"]["all"]
    in_all = set(re.findall(r"\w+", everything.partition("[")[2]))
    assert named and named <= in_all <= project["optional-dependencies"].keys()


def test_the_pins_cover_every_package_and_name_no_host(project):
    text = (ROOT / "requirements.txt").read_text()
    extras = project["optional-dependencies"]
    wanted = [line for name in extras.keys() - {"tfds"} for line in extras[name]]
    names = {re.match(r"[\w-]+", line)[0] for line in (*project["dependencies"], *wanted)}
    assert names - set(re.findall(r"^([\w-]+)==", text, re.MULTILINE)) == {project["name"]}
    assert "://" not in text
