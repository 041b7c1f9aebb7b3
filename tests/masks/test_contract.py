"""What every mask promises."""

import inspect
import subprocess
import sys
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized
from hypothesis import given
from hypothesis import strategies as st

from gbgm_jax import augment, masks
from tests.helpers import KEY, ROOT, noise

every_mask = pytest.mark.parametrize("mask", masks.MASKS.values(), ids=masks.MASKS)


class VariantsTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_pmap=True)
    @parameterized.parameters(*masks.MASKS)
    def test_variants_agree_with_vmap(self, name):
        mask, images = masks.MASKS[name], noise(3, 32, 32, 3)
        keep = self.variant(lambda key, x: mask(key, x))(jax.random.PRNGKey(0), images)
        assert keep.dtype == bool
        np.testing.assert_array_equal(keep, jax.vmap(mask)(jax.random.split(KEY, 3), images))


@every_mask
def test_signature(mask):
    key, images, *options = inspect.signature(mask).parameters.values()
    assert (key.name, images.name) == ("key", "images")
    assert all(o.kind is o.KEYWORD_ONLY and o.default is not o.empty for o in options)


@every_mask
@given(
    batch=st.lists(st.integers(1, 3), max_size=2),
    size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    channels=st.integers(1, 5),
    dtype=st.sampled_from([jnp.uint8, jnp.float32, jnp.bfloat16]),
)
def test_any_shape_and_dtype(mask, batch, size, channels, dtype):
    images = jax.ShapeDtypeStruct((*batch, *size, channels), dtype)
    keep = jax.eval_shape(mask, KEY, images)
    assert (keep.shape, keep.dtype) == ((*batch, *size), bool)
    assert jax.eval_shape(masks.apply, images, keep) == images


@every_mask
def test_copies_get_their_own_draws_and_any_pixel_can_go(mask):
    keep = np.asarray(mask(KEY, np.zeros((1000, 37, 29, 1), np.uint8)))
    if mask is not masks.random_erasing:  # Its rectangles rarely reach a corner.
        assert not keep.all(0).any()
    assert not any(edge.all() for edge in (keep[:, 0], keep[:, -1], keep[..., 0], keep[..., -1]))
    assert len({one.tobytes() for one in keep[:16]}) >= 10


@every_mask
def test_images_need_a_channel_axis(mask):
    with pytest.raises(ValueError, match="height, width, channels"):
        mask(KEY, noise(8, 8))


@pytest.mark.parametrize("dtype", [jnp.uint8, jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("fill", [0, 200, (1, 2, 3), noise(2, 5, 7, 3, seed=1)])
@pytest.mark.parametrize("first", [True, False])
def test_apply(dtype, fill, first):
    images, keep = noise(2, 5, 7, 3), noise(2, 5, 7) > 128
    keep[0, 0, 0] = first
    out = masks.apply(jnp.asarray(images, dtype), keep, fill=fill)
    assert out.dtype == dtype
    np.testing.assert_array_equal(out.astype(int), np.where(keep[..., None], images, fill))


def test_masks_import_neither_flax_nor_the_trainer():
    code = "import sys, gbgm_jax.masks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "gbgm_jax.masks" in loaded
    assert not {"flax", "optax", "gbgm_jax.train"} & set(loaded)


@pytest.mark.parametrize(
    "shape", [(4, 3, 32, 32), (1, 28, 28), (16, 28, 28), (32, 32, 32), (9, 48, 64)]
)
def test_channels_first_and_grey_batches_are_refused(shape):
    with_a_key = [*masks.MASKS.values(), masks.reuse, masks.mae_mask, augment.random_flip]
    functions = [partial(function, KEY) for function in with_a_key]
    for function in (*functions, masks.block_scores, masks.granular_balls):
        with pytest.raises(ValueError, match=r"\[..., height, width, channels\].*moveaxis"):
            jax.eval_shape(function, jax.ShapeDtypeStruct(shape, jnp.uint8))


@pytest.mark.parametrize("shape", [(2, 64, 48, 13), (145, 145, 200)])
def test_images_of_many_bands_are_not(shape):
    assert (
        jax.eval_shape(masks.gbgm, KEY, jax.ShapeDtypeStruct(shape, jnp.float32)).shape
        == shape[:-1]
    )


@pytest.mark.parametrize(
    "function",
    [partial(augment.autoaugment, KEY), partial(augment.color_jitter, KEY), masks.granular_balls],
)
def test_what_must_know_white_refuses_another_range(function):
    images = noise(2, 8, 8, 3)
    for wrong in (np.float32(images), images / 64 - 2, np.int32(images), np.uint16(images)):
        with pytest.raises(ValueError, match="uint8, or floats from 0 to 1"):
            function(wrong)
    constant = jnp.asarray(images / 255)
    assert jax.eval_shape(lambda: function(constant)).shape[:3] == (2, 8, 8)


@every_mask
def test_prob_is_the_share_of_images_that_get_their_mask(mask):
    images = noise(400, 16, 16, 1)
    always, keep = np.asarray(mask(KEY, images)), np.asarray(mask(KEY, images, prob=0.3))
    masked = ~keep.all((1, 2))
    np.testing.assert_array_equal(keep[masked], always[masked])
    assert masked.sum() / (~always.all((1, 2))).sum() == pytest.approx(0.3, abs=0.07)
