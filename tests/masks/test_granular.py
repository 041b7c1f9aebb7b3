import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbgm_jax import masks
from gbgm_jax.masks.ranking import lowest
from tests.helpers import KEY, noise
from tests.masks import reference


def floats(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@given(
    height=st.integers(8, 70),
    width=st.integers(8, 70),
    channels=st.integers(1, 4),
    size=st.sampled_from([8, 11, 12]),
    ratio=st.sampled_from([0.0, 0.1, 0.35, 0.5, 1.0]),
    stages=st.integers(1, 2),
    score=st.sampled_from(["centre", "radius"]),
)
def test_gbgm_matches_the_reference(height, width, channels, size, ratio, stages, score):
    image = floats(height, width, channels)
    keep = masks.gbgm(KEY, image, block_size=size, ratio=ratio, stages=stages, score=score)
    np.testing.assert_array_equal(keep, reference.gbgm(image, size, ratio, stages, score))


@pytest.mark.parametrize("score", ["centre", "radius"])
@pytest.mark.parametrize("dtype", [jnp.uint8, jnp.float32, jnp.bfloat16])
def test_scores_match_the_equation(score, dtype):
    image = noise(45, 38, 3)
    scores = np.asarray(masks.block_scores(jnp.asarray(image, dtype), block_size=8, score=score))
    for block in reference.blocks(45, 38, 8):
        expected = reference.score(image, block, score)
        np.testing.assert_allclose(reference.region(scores, block), expected, rtol=1e-5)


def test_two_stages_on_uint8_match_the_reference():
    image = noise(224, 224, 3)
    expected = reference.gbgm(image, 32, 0.1, 2, "centre")
    np.testing.assert_array_equal(masks.gbgm(KEY, image), expected)


@pytest.mark.parametrize("mask", [masks.gbgm, masks.random_blocks])
@pytest.mark.parametrize(
    ("side", "ratio", "pixels"), [(32, 0.1, 6 * 16), (32, 0.2, 13 * 16), (224, 0.1, 38 * 256)]
)
def test_the_papers_counts_on_noise_and_on_flat_images(mask, side, ratio, pixels):
    images = np.stack([noise(side, side, 3), np.full((side, side, 3), 9, np.uint8)])
    assert (~mask(KEY, images, ratio=ratio)).sum((1, 2)).tolist() == [pixels, pixels]


@pytest.mark.parametrize(("ratio", "total", "count"), [(0.1, 5, 1), (0.25, 10, 3), (0.35, 90, 32)])
def test_halves_round_up(ratio, total, count):
    assert lowest(KEY, jnp.zeros(total), jnp.ones(total, bool), ratio).sum() == count


def test_ties_never_reorder_scores_that_differ():
    one = np.float32(1)
    scores = jnp.array([one, np.nextafter(one, 2), one, np.nextafter(one, 0), one])
    draw = jax.vmap(lambda key: lowest(key, scores, jnp.ones(5, bool), 0.4))
    chosen = draw(jax.random.split(KEY, 900)).mean(0)
    np.testing.assert_allclose(chosen, [1 / 3, 0, 1 / 3, 1, 1 / 3], atol=0.05)


@pytest.mark.parametrize("score", ["centre", "radius"])
def test_flat_float_blocks_of_any_value_tie(score):
    image = floats(5, 5, 3).repeat(12, 0).repeat(12, 1)
    assert not masks.block_scores(image, block_size=12, score=score).any()


@given(seed=st.integers(0, 99))
def test_an_images_mask_ignores_the_rest_of_the_batch(seed):
    images, others = noise(3, 32, 32, 3), noise(3, 32, 32, 3, seed=seed + 1)
    others[1] = images[1]
    np.testing.assert_array_equal(masks.gbgm(KEY, images)[1], masks.gbgm(KEY, others)[1])


@pytest.mark.parametrize("mask", [masks.gbgm, masks.random_blocks, masks.gbgm_stochastic])
def test_a_letterbox_is_kept_out_of_the_ranking(mask):
    images, valid = noise(8, 32, 32, 3), np.zeros((8, 32, 32), bool)
    valid[:, 8:24] = True
    keep = np.asarray(mask(KEY, images * valid[..., None], valid=valid))
    assert keep[~valid].all()
    assert not keep.all()
    if mask is not masks.gbgm_stochastic:
        assert ((~keep).sum((1, 2)) == 3 * 16).all()


@pytest.mark.parametrize("score", ["centre", "radius"])
def test_a_block_with_some_padding_is_scored_on_its_content(score):
    image, valid = noise(32, 32, 3), np.ones((32, 32), bool)
    image[:8, :8], valid[:3] = 200, False
    image[:3] = noise(3, 32, 3, seed=1)
    keep = masks.gbgm(KEY, image, block_size=8, ratio=1 / 16, score=score, valid=valid)
    expected = np.ones((32, 32), bool)
    expected[3:8, :8] = False
    np.testing.assert_array_equal(keep, expected)


@pytest.mark.parametrize("literal", [False, True])
def test_algorithm_1_keeps_cells_as_often_as_the_reference_says(literal):
    image = floats(48, 64, 3)
    copies = np.broadcast_to(image, (1500, *image.shape))
    keep = masks.gbgm_stochastic(KEY, copies, block_size=8, literal=literal)
    expected = reference.keep_probability(image, 8, 0.75, 0.5, literal)
    np.testing.assert_allclose(keep[:, ::4, ::4].mean(0), expected, atol=0.05)


def test_a_constant_importance_keeps_everything():
    assert masks.gbgm_stochastic(KEY, noise(4, 32, 32, 3), coarse_keep=1.0).all()


def test_bilinear_upsampling_only_rounds_the_corners():
    images = noise(4, 128, 128, 3)
    nearest = masks.gbgm_stochastic(KEY, images)
    assert 0 < (nearest != masks.gbgm_stochastic(KEY, images, upsample="bilinear")).mean() < 0.06


def test_the_totals_of_a_large_bright_image_do_not_overflow():
    image = np.full((1800, 1800, 3), 255, np.uint8)
    assert not masks.granular_balls(image, min_size=400).any()


def test_granular_balls_match_a_recursive_split():
    image = np.zeros((32, 32, 3), np.uint8)
    image[3:14, 17:30] = noise(11, 13, 3)
    numbers = np.asarray(masks.granular_balls(image, threshold=8))
    expected = reference.balls(image, (0, 32, 0, 32), 8, min_size=2)
    assert len(np.unique(numbers)) == len(expected) > 10
    assert all(np.ptp(reference.region(numbers, ball)) == 0 for ball in expected)


@pytest.mark.parametrize(
    "option", [{"ratio": 10}, {"stages": 3}, {"score": "mean"}, {"block_size": 0}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        masks.gbgm(KEY, noise(32, 32, 3), **option)
