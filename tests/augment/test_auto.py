import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from gbgm_jax import augment
from gbgm_jax.augment import auto, operations
from gbgm_jax.augment.policies import POLICIES
from tests.helpers import KEY, noise

GREY = (128, 128, 128)
perform = jax.jit(operations.perform)


def affine(image, *coefficients):
    return image.transform(image.size, Image.Transform.AFFINE, coefficients, fillcolor=GREY)


# Each takes the signed level, from -1 to 1.
GEOMETRY = {
    "rotate": lambda im, m: im.rotate(30 * m, fillcolor=GREY),
    "shear_x": lambda im, m: affine(im, 1, 0.3 * m, 0, 0, 1, 0),
    "shear_y": lambda im, m: affine(im, 1, 0, 0, 0.3 * m, 1, 0),
    "translate_x": lambda im, m: affine(im, 1, 0, int(m * im.width * 150 / 331), 0, 1, 0),
    "translate_y": lambda im, m: affine(im, 1, 0, 0, 0, 1, int(m * im.height * 150 / 331)),
}
COLOUR = {
    "invert": lambda im, m: ImageOps.invert(im),
    "autocontrast": lambda im, m: ImageOps.autocontrast(im),
    "equalize": lambda im, m: ImageOps.equalize(im),
    "posterize": lambda im, m: ImageOps.posterize(im, 8 - round(4 * abs(m))),
    "solarize": lambda im, m: ImageOps.solarize(im, round(255 * (1 - abs(m)), 6)),
    "brightness": lambda im, m: ImageEnhance.Brightness(im).enhance(1 + 0.9 * m),
    "contrast": lambda im, m: ImageEnhance.Contrast(im).enhance(1 + 0.9 * m),
    "color": lambda im, m: ImageEnhance.Color(im).enhance(1 + 0.9 * m),
    "sharpness": lambda im, m: ImageEnhance.Sharpness(im).enhance(1 + 0.9 * m),
}


def both(name, image, level, sign):
    ours = perform(image, auto.at_level(name, level, sign, *image.shape[:2]), 128)
    pillow = (GEOMETRY | COLOUR)[name](Image.fromarray(image), sign * level / 9)
    return np.asarray(ours, int), np.asarray(pillow, int)


def test_the_policies_use_only_operations_that_are_checked_here():
    used = {name for policy in POLICIES.values() for steps in policy for name, _, _ in steps}
    assert used == GEOMETRY.keys() | COLOUR.keys()


@pytest.mark.parametrize("name", COLOUR)
@pytest.mark.parametrize(("level", "sign"), [(0, 1), (3, -1), (7, 1), (9, -1)])
def test_colour_operations_match_pillow(name, level, sign):
    for image in (noise(40, 50, 3) // 2 + 30, np.full((40, 50, 3), 50, np.uint8)):
        ours, pillow = both(name, image, level, sign)
        assert np.abs(ours - pillow).max() <= 1


@pytest.mark.parametrize("name", GEOMETRY)
@pytest.mark.parametrize(("level", "sign"), [(0, 1), (3, -1), (7, 1), (9, -1)])
def test_geometric_operations_match_pillow(name, level, sign):
    ours, pillow = both(name, noise(40, 50, 3), level, sign)
    assert (ours != pillow).any(-1).mean() < 0.005  # Pillow rounds coordinates in fixed point.


def test_contrast_leaves_flat_grey_alone():
    ours, _ = both("contrast", np.full((40, 50, 3), 50, np.uint8), 5, -1)
    assert (ours == 50).all()


def test_steps_run_with_their_probabilities(monkeypatch):
    policy = ((("invert", 0.3, 0), ("posterize", 0.8, 9)),)
    monkeypatch.setitem(POLICIES, "made_up", policy)
    images = np.full((4000, 1, 1, 1), 7, np.uint8)
    values = np.asarray(augment.autoaugment(KEY, images, policy="made_up"))
    shares = [(values == value).mean() for value in (7, 248, 0, 240)]
    np.testing.assert_allclose(shares, [0.14, 0.06, 0.56, 0.24], atol=0.025)


@pytest.mark.parametrize(("dtype", "channels"), [(jnp.float32, 3), (jnp.bfloat16, 1)])
def test_floats_get_the_same_result_as_bytes(dtype, channels):
    images = noise(8, 9, 11, channels) // 128 * 255
    out = augment.autoaugment(KEY, jnp.asarray(images / 255, dtype), policy="imagenet")
    assert out.dtype == dtype
    expected = augment.autoaugment(KEY, images, policy="imagenet")
    np.testing.assert_allclose(out.astype(float) * 255, expected, atol=1)
