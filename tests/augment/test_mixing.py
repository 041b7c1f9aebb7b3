import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from gbgm_jax import augment, masks
from gbgm_jax.augment.mixing import _beta, partners
from tests.helpers import KEY, noise


def flat_images(count, height, width):
    """Image `i` is all `i`, and has the class `i`."""
    images = np.broadcast_to(np.uint8(range(count))[:, None, None, None], (count, height, width, 3))
    return images, np.eye(count, dtype=np.float32)


def shares_of_pixels(images):
    return np.array([np.bincount(x[..., 0].ravel(), minlength=len(images)) for x in images]) / (
        images[0, ..., 0].size
    )


def through_gbgm(key, images, labels):
    return augment.mix_masked(key, images, labels, masks.gbgm(key, images, ratio=0.3))


@pytest.mark.parametrize("function", [augment.cutmix, augment.saliencymix, through_gbgm])
@given(size=st.tuples(st.integers(1, 260), st.integers(1, 260)), seed=st.integers(0, 99))
def test_labels_are_the_true_shares_of_pixels(function, size, seed):
    images, labels = function(jax.random.key(seed), *flat_images(9, *size))
    np.testing.assert_allclose(labels, shares_of_pixels(np.asarray(images)), atol=1e-6)


def test_cutmix_pastes_one_box_of_the_published_size():
    images, labels = augment.cutmix(KEY, *flat_images(250, 40, 64))
    for own, image in enumerate(np.asarray(images)[..., 0]):
        pasted = image != own
        np.testing.assert_array_equal(pasted, np.outer(pasted.any(1), pasted.any(0)))
    # For a uniform share and centre, the edges leave 0.5 - 1/5 + 1/48 of the area on average.
    assert 1 - labels.diagonal().mean() == pytest.approx(0.32, abs=0.04)


@pytest.mark.parametrize("dtype", [jnp.uint8, jnp.float32, jnp.bfloat16])
def test_mixup_blends_pixels_as_it_blends_labels(dtype):
    images = noise(6, 5, 7, 3)
    mixed, labels = augment.mixup(KEY, jnp.asarray(images, dtype), np.eye(6))
    assert mixed.dtype == dtype and (np.count_nonzero(labels, axis=1) == 2).all()
    np.testing.assert_allclose(mixed.astype(float), np.tensordot(labels, images, 1), atol=0.501)


@pytest.mark.parametrize(
    ("side", "given_alpha", "alpha"), [(4, None, 1), (112, None, 0.2), (4, 3, 3)]
)
def test_mixups_shares_follow_a_beta_distribution(side, given_alpha, alpha):
    images = np.zeros((1500, side, side, 1), np.uint8)
    shares = augment.mixup(KEY, images, np.eye(1500), alpha=given_alpha)[1].diagonal()
    edges = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    found = (np.asarray(shares)[:, None] < edges).mean(0)
    np.testing.assert_allclose(found, stats.beta.cdf(edges, alpha, alpha), atol=0.04)


@pytest.mark.parametrize(("side", "spot"), [(32, (5, 24)), (200, (150, 40))])
def test_saliencymix_carries_the_partners_object(side, spot):
    images = np.full((2, side, side, 3), 40, np.uint8)
    reach = side // 16
    images[1, spot[0] - reach : spot[0] + reach, spot[1] - reach : spot[1] + reach] = 250
    for seed in range(8):
        mixed, labels = augment.saliencymix(jax.random.key(seed), images, np.eye(2), prob=1)
        assert mixed[0, *spot, 0] == 250 or labels[0, 1] < 0.02


@pytest.mark.parametrize("function", augment.MIXES.values(), ids=augment.MIXES)
def test_prob_is_the_share_of_images_that_are_mixed(function):
    images, labels = flat_images(250, 32, 32)
    chex.assert_trees_all_equal(function(KEY, images, labels, prob=0.0), (images, labels))
    mixed = function(KEY, images, labels, prob=0.3)[1]
    np.testing.assert_allclose(mixed.sum(1), 1, atol=1e-6)
    assert (mixed.diagonal() < 1).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("count", [2, 3, 64])
def test_every_image_serves_once_and_never_itself(count):
    drawn = np.asarray(partners(KEY, count))
    assert sorted(drawn) == list(range(count)) and (drawn != np.arange(count)).all()


@pytest.mark.parametrize(
    ("images", "labels", "options", "cause"),
    [
        (noise(4, 8, 8, 3), np.arange(4), {}, "as jax.nn.one_hot gives"),
        (noise(8, 8, 3), np.eye(8), {}, r"\[count, height, width, channels\]"),
        (noise(4, 3, 8, 8), np.eye(4), {}, "move channels last"),
        (noise(4, 8, 8, 3), np.eye(4), {"alpha": 0}, "alpha must be positive"),
        (noise(4, 8, 8, 3), np.eye(4), {"prob": 50}, "prob must be between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(images, labels, options, cause):
    for function in (augment.mixup, augment.cutmix, augment.saliencymix):
        with pytest.raises(ValueError, match=cause):
            function(KEY, images, labels, **options)


@pytest.mark.parametrize("channels", [1, 3, 4, 5])
def test_bytes_take_a_faster_way_to_the_same_pixels(channels):
    key, fill = jax.random.key(0), tuple(range(250, 250 + channels))
    pixels = np.random.default_rng(0).integers(0, 256, (6, 21, 30, channels), np.uint8)
    for function in (
        lambda images: augment.cutmix(key, images, np.eye(6))[0],
        lambda images: augment.random_rotation(key, images, max_angle=40, fill=fill),
    ):
        np.testing.assert_array_equal(function(pixels), function(pixels.astype(np.float32)))


@pytest.mark.parametrize("alpha", [0.01, 0.2, 0.8, 4, 300])
def test_the_table_of_shares_is_scipys(alpha):
    chances = (np.arange(4096) + 0.5) / 4096
    expected = special.betaincinv(alpha, alpha, chances)
    np.testing.assert_allclose(_beta(jnp.asarray(chances), alpha), expected, atol=5e-4)
