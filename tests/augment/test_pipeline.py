import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gbgm_jax import augment, masks
from gbgm_jax.augment.pipeline import Augmentation, Masking, Normalisation
from tests.helpers import KEY, noise

KEYS = jax.random.split(KEY, 400)


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("zeros", "constant")])
def test_crops_are_all_the_windows_of_the_padded_image(mode, numpy_mode):
    image = noise(6, 7, 3)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), numpy_mode)
    windows = {padded[y : y + 6, x : x + 7].tobytes() for y in range(5) for x in range(5)}
    crops = augment.random_crop(KEY, np.stack([image] * 400), padding=2, mode=mode)
    assert {crop.tobytes() for crop in np.asarray(crops)} == windows


def test_half_of_the_images_are_mirrored():
    images = noise(400, 2, 3, 3)
    out = np.asarray(augment.random_flip(KEY, images))
    mirrored = (out == images[:, :, ::-1]).all((1, 2, 3))
    assert (mirrored ^ (out == images).all((1, 2, 3))).all()
    assert mirrored.mean() == pytest.approx(0.5, abs=0.08)


def test_jitter_scales_brightness_within_its_strength():
    out = augment.color_jitter(KEY, np.full((400, 2, 2, 3), 100, np.uint8), strength=0.3)
    assert 69 <= out.min() < 73
    assert 127 < out.max() <= 130


@pytest.mark.parametrize("options", [{"padding": 6, "padding_mode": "zeros"}, {"rotation": 40}])
def test_gbgm_spends_nothing_on_padding(options):
    image = noise(32, 32, 3) | 1
    images, valid = jax.vmap(Augmentation(flip=True, fill=(0,), **options), (0, None))(KEYS, image)
    np.testing.assert_array_equal(valid, images[..., 0] > 0)
    keep = jax.vmap(Masking(masks.gbgm))(KEYS, images, valid)
    assert not valid.all()
    assert (keep | valid).all()
    assert (~keep).any((1, 2)).all()


def test_a_small_rotation_leaves_gbgm_its_budget():
    images, valid = jax.vmap(Augmentation(rotation=10))(KEYS[:16], noise(16, 224, 224, 3))
    removed = (~jax.vmap(Masking(masks.gbgm))(KEYS[:16], images, valid)).sum() / valid.sum()
    assert removed == pytest.approx(38 / 196, abs=0.015)


def test_valid_follows_autoaugments_geometry():
    images = np.full((400, 16, 16, 1), 255, np.uint8)
    out, valid = jax.vmap(Augmentation(policy="cifar10", fill=(7,)))(KEYS, images)
    filled = out[..., 0] == 7
    assert filled.any()
    assert not (filled & valid).any()


@pytest.mark.parametrize(("progress", "share"), [(0.0, 0.0), (0.4, 0.4), (0.9, 0.8)])
def test_the_probability_ramps_up(progress, share):
    masking = Masking(masks.cutout, prob=0.8, ramp=0.8)
    keep = jax.vmap(lambda key: masking(key, noise(8, 8, 3), None, progress))(KEYS)
    assert (~keep).any((1, 2)).mean() == pytest.approx(share, abs=0.07)


def test_fills():
    normalise = Normalisation((0.2, 0.4, 0.6), (0.1, 0.2, 0.3))
    image, keep = noise(40, 40, 3), jnp.arange(1600).reshape(40, 40) < 40
    mean, black, random = (
        normalise.masked(KEY, image, keep, f) for f in ("mean", "black", "noise")
    )
    for out in (mean, black, random):
        np.testing.assert_array_equal(normalise.undo(out)[0], image[0])
    assert not mean[1:].any()
    assert not normalise.undo(black)[1:].any()
    assert random[1:].std() == pytest.approx(1, abs=0.05)
