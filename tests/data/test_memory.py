from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from gbgm_jax import data
from gbgm_jax.config import from_dict, resolve
from gbgm_jax.errors import InputError
from tests.helpers import noise

IMAGES, LABELS = noise(20, 12, 16, 3), np.arange(20) % 2


class Table(list):
    """Like a Hugging Face data set."""

    features = {"label": SimpleNamespace(names=["cat", "dog"])}  # noqa: RUF012


def opened(given, **options):
    return resolve(from_dict(options), data=given).open_dataset()


def contents(dataset):
    return [(image.tobytes(), label) for image, label in map(dataset.train.read, range(16))]


@pytest.mark.parametrize(
    "given",
    [
        data.from_arrays(IMAGES / 255, LABELS),
        data.from_arrays(np.float32(IMAGES), LABELS[:, None]),
        data.from_arrays(np.int64(IMAGES), np.eye(2)[LABELS]),
        data.from_arrays(list(map(Image.fromarray, IMAGES)), np.array(["a", "b"])[LABELS]),
        list(zip(IMAGES, LABELS, strict=True)),
        {"Training": Table({"img": a, "label": b} for a, b in zip(IMAGES, LABELS, strict=True))},
    ],
)
def test_every_form_gives_the_same_examples(given):
    assert contents(opened(given)) == contents(opened(data.from_arrays(IMAGES, LABELS)))


def test_names_groups_and_shapes_come_from_the_data():
    items = Table({"image": a, "label": b} for a, b in zip(IMAGES, LABELS, strict=True))
    unlabelled = [(IMAGES[0], -1)]
    assert opened({"train": items, "validation": items, "test": unlabelled}).class_names == [
        "cat",
        "dog",
    ]
    grouped = opened(data.from_arrays(IMAGES, LABELS, groups=np.arange(20) % 4))
    assert not set(grouped.groups_of(grouped.train)) & set(grouped.groups_of(grouped.eval))
    grey = data.from_arrays(IMAGES[..., 0], LABELS)
    for size, shape in ((None, (12, 16, 1)), (24, (24, 32, 1))):
        options = resolve(from_dict({"data.image_size": size}), data=grey).data
        assert (*options.sides, options.channels, len(options.mean)) == (*shape, 1)


def test_a_split_of_her_own_has_no_groups_when_only_the_training_images_do():
    val = (255 - IMAGES, LABELS)
    found = opened(data.from_arrays(IMAGES, LABELS, val=val, groups=np.arange(20) % 4))
    assert set(found.groups_of(found.train)) == set("0123")
    assert found.groups_of(found.eval) == []


def test_other_values_get_one_range_and_each_band_its_own():
    assert opened(data.from_arrays(IMAGES - 100.0, LABELS)).scaling.levels == (-100, 155)
    bands = noise(20, 12, 16, 5) * np.array([1, 10, 100, -1, 0.5])
    levels = opened(data.from_arrays(bands, LABELS)).scaling.levels
    assert levels == (0, 255, 0, 2550, 0, 25500, -255, 0, 0, 127.5)


class Jittered:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.random.default_rng().random((8, 8)), index % 2


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: data.from_arrays(IMAGES.transpose(0, 3, 1, 2), LABELS), "move channels last"),
        (lambda: data.from_arrays(IMAGES[0], LABELS), "for one image"),
        (lambda: data.from_arrays(IMAGES, LABELS[1:]), "20 images, but labels of shape"),
        (lambda: data.from_arrays(IMAGES, LABELS * 1.5), "1.5 is not a class number"),
        (lambda: data.from_arrays(IMAGES, 2 * LABELS - 1), "-1 is not a class number"),
        (lambda: data.from_arrays(IMAGES, 0 * LABELS), "two or more classes"),
        (lambda: data.from_arrays(IMAGES, LABELS, val=(IMAGES, LABELS + 1)), "2 is not a class"),
        (lambda: (IMAGES, LABELS), "pass data.from_arrays"),
        (lambda: {"spare": []}, "not train, val or test"),
        (lambda: [{"photo": IMAGES[0], "label": 0}], "need one called 'image'"),
        (Jittered, "random transforms"),
    ],
)
def test_what_would_be_misread_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        opened(make())
