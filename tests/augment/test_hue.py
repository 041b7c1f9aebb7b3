import colorsys

import numpy as np

from gbgm_jax import augment
from tests.helpers import KEY, noise


def test_each_image_is_turned_as_a_whole_and_keeps_its_saturation_and_value():
    images = noise(16, 6, 6, 3)
    turned = np.asarray(augment.hue_jitter(KEY, images, strength=0.2))
    to_hsv = np.vectorize(colorsys.rgb_to_hsv)
    before, after = (np.stack(to_hsv(*np.moveaxis(x / 255, -1, 0))) for x in (images, turned))
    np.testing.assert_allclose(after[1:], before[1:], atol=1e-6)
    turns = (after[0] - before[0] + 0.5) % 1 - 0.5
    usual, vivid = np.median(turns, (1, 2), keepdims=True), before[1] * before[2] > 0.2
    assert abs(turns - usual)[vivid].max() < 0.005
    assert -0.201 < usual.min() < -0.1 and 0.1 < usual.max() < 0.201
