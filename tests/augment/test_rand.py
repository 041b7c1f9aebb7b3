"""RandAugment and TrivialAugment. `make parity` holds their operations to the libraries'."""

import jax
import numpy as np
import pytest

from gbgm_jax import augment
from gbgm_jax.augment import rand
from gbgm_jax.augment.geometry import warp
from gbgm_jax.augment.pipeline import Augmentation
from tests.helpers import KEY, noise

KEYS = jax.random.split(KEY, 6000)


def kinds(operations):
    """For each draw, whether it warps, maps levels, adapts to the histogram, or blends."""
    return np.stack(
        [
            (operations.matrix != np.eye(2, 3)).any((1, 2)),
            (operations.table != np.arange(256)).any(1),
            operations.adaptive > 0,
            operations.factor != 1,
        ]
    )


def test_randaugment_draws_two_of_fifteen_each_half_of_the_time():
    first, second = jax.device_get(jax.vmap(lambda key: rand.draw_rand(key, 32, 32))(KEYS))
    for operations in (first, second):
        np.testing.assert_allclose(
            kinds(operations).mean(1), np.divide([5, 4, 2, 4], 30), atol=0.02
        )
    assert (kinds(first).any(0) & kinds(second).any(0)).mean() == pytest.approx(0.25, abs=0.02)
    strengths = np.abs(np.asarray(first.factor[first.factor != 1]) - 1) / 0.09
    assert (strengths.mean(), strengths.std()) == pytest.approx((9, 0.5), abs=0.06)
    assert (first.factor > 1).mean() == pytest.approx((first.factor < 1).mean(), abs=0.02)


def test_trivialaugment_draws_one_of_fourteen_at_any_strength():
    (operations,) = jax.vmap(lambda key: rand.draw_trivial(key, 32, 32))(KEYS)
    np.testing.assert_allclose(kinds(operations).mean(1), np.divide([5, 2, 2, 4], 14), atol=0.025)
    np.testing.assert_allclose(np.unique(operations.factor), np.linspace(0.01, 1.99, 61), atol=1e-6)


@pytest.mark.parametrize("policy", ["randaugment", "trivialaugment"])
def test_labels_and_boxes_follow_the_image(policy):
    augmentation, maps = Augmentation(policy=policy), 1 + noise(20, 28, 1) // 2

    def both(key):
        moved = maps
        for matrix in augmentation.matrices(key, 20, 28):
            moved = warp(moved, matrix, 0)
        return moved, augmentation.follow(key, maps), augmentation(key, maps // 255)

    by_matrices, followed, (image, valid) = jax.jit(jax.vmap(both))(KEYS[:64])
    assert (by_matrices != followed).mean() < 0.001 < (followed != maps).mean()
    np.testing.assert_array_equal(valid, followed[..., 0] > 0)
    if policy == "trivialaugment":  # One operation, so nothing changes the fill afterwards.
        assert (image[~valid] == 128).all()


@pytest.mark.parametrize("function", [augment.randaugment, augment.trivialaugment])
def test_floats_get_the_same_result_as_bytes(function):
    images = noise(16, 9, 11, 3)
    np.testing.assert_allclose(255 * function(KEY, images / 255), function(KEY, images), atol=1e-3)


def test_a_magnitude_past_ten_is_refused():
    with pytest.raises(ValueError, match="magnitude must be from 0 to 10"):
        augment.randaugment(KEY, noise(9, 11, 3), magnitude=30)
