import jax
import numpy as np
import pytest
from scipy import ndimage

from gbgm_jax.augment.degrading import DEGRADATIONS, degrade
from tests.helpers import KEY

KEYS, DEGRADE = jax.random.split(KEY, 4), jax.jit(degrade)
IMAGES = np.random.default_rng(0).integers(0, 100, (4, 40, 60, 3), np.uint8)


def degraded(name):
    return np.asarray(DEGRADE(KEYS, IMAGES, DEGRADATIONS.index(name)))


@pytest.mark.parametrize("name", DEGRADATIONS[:8])
def test_an_occlusion_hides_its_share_of_each_image_and_nothing_else(name):
    images, (kind, percent) = degraded(name), name.split("_")
    hidden = images == 128
    np.testing.assert_allclose(hidden.mean((1, 2, 3)), int(percent) / 100, atol=0.008)
    np.testing.assert_array_equal(images[~hidden], IMAGES[~hidden])
    assert len({one.tobytes() for one in hidden}) == 4
    assert kind == "blocks" or ndimage.label(hidden[0])[1] == 1


def test_corruptions_have_their_stated_strengths():
    blurred = ndimage.gaussian_filter(IMAGES.astype(float), (0, 1, 1, 0))
    np.testing.assert_allclose(degraded("blur")[:, 5:-5, 5:-5], blurred[:, 5:-5, 5:-5], atol=0.6)
    assert degraded("contrast").std() == pytest.approx(0.3 * IMAGES.std(), rel=0.02)
    noise = (degraded("noise").astype(int) - IMAGES)[IMAGES > 70]
    assert noise.std() == pytest.approx(0.08 * 255, rel=0.05)
    cells = degraded("pixelate")
    np.testing.assert_array_equal(cells[:, ::2, ::2], cells[:, 1::2, 1::2])
