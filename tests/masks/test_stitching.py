import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbgm_jax import masks
from gbgm_jax.masks.stitching import STRATEGIES
from tests.helpers import KEY, noise


def distinct(count, height, width):
    image = np.arange(height * width * 2, dtype=np.float32).reshape(height, width, 2)
    return np.stack([image] * count)


def blocks_in_raster_order(image, hidden, size):
    hidden, found = hidden.copy(), []
    while hidden.any():
        top, left = np.argwhere(hidden)[0]
        assert hidden[top : top + size, left : left + size].sum() == size**2
        hidden[top : top + size, left : left + size] = False
        found.append(image[top : top + size, left : left + size])
    return np.stack(found)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(
    height=st.integers(12, 50),
    width=st.integers(12, 50),
    ratio=st.sampled_from([0.1, 0.25, 0.6, 1.0]),
)
def test_the_stitched_image_is_the_hidden_pixels_in_order(strategy, height, width, ratio):
    images = distinct(4, height, width)
    drawn = masks.stitch(KEY, images, strategy=strategy, ratio=ratio, block_size=3)
    for image, keep, packed in zip(images, *jax.device_get(drawn), strict=True):
        if strategy == "random":
            everywhere = np.ones(packed.shape[:2], bool)
            expected = blocks_in_raster_order(image, ~keep, 3)
            np.testing.assert_array_equal(blocks_in_raster_order(packed, everywhere, 3), expected)
        else:
            np.testing.assert_array_equal(packed.reshape(-1, 2), image[~keep])
            assert packed.shape[:2] == ((~keep).any(1).sum(), (~keep).any(0).sum())
            assert (~keep).mean() == pytest.approx(ratio, abs=0.025)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_reuse_hides_a_quarter_and_doubles_its_pixels(strategy):
    images = noise(6, 32, 32, 3)
    keep, reused = masks.reuse(KEY, images, strategy=strategy)
    same_keep, packed = masks.stitch(KEY, images, strategy=strategy)
    assert ((~keep).sum((1, 2)) == 256).all()
    assert reused.dtype == np.uint8
    np.testing.assert_array_equal(keep, same_keep)
    np.testing.assert_array_equal(reused, packed.repeat(2, 1).repeat(2, 2))
    vmapped = jax.vmap(lambda k, x: masks.reuse(k, x, strategy=strategy))(
        jax.random.split(KEY, 6), images
    )
    np.testing.assert_array_equal(vmapped[1], reused)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_border_can_be_hidden(strategy):
    keep, _ = masks.stitch(KEY, distinct(300, 37, 30), strategy=strategy)
    assert not keep.all((0, 1)).any()
    assert not keep.all((0, 2)).any()


def runs(keep):
    """For each image, the lengths of its runs of hidden rows and of the gaps between them."""
    edges = [
        np.flatnonzero(np.diff(rows, prepend=0, append=0)) for rows in (~keep).any(2).astype(int)
    ]
    return [np.diff(places).tolist() for places in edges]


def test_the_strategies_shapes():
    images = np.zeros((200, 24, 24, 1), np.uint8)
    patch, grid, mixed = (
        runs(np.asarray(masks.stitch(KEY, images, strategy=s, cell_size=(1, 4))[0]))
        for s in ("patch", "grid", "patch_grid")
    )
    assert all(lengths == [12] for lengths in patch)
    assert {tuple(set(lengths)) for lengths in grid} == {(1,), (2,), (3,), (4,)}
    assert np.mean([lengths == [12] for lengths in mixed]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("dtype", [jnp.uint8, jnp.bfloat16])
def test_bilinear_upsampling_keeps_the_dtype_and_flat_colours(dtype):
    images = jnp.full((2, 21, 30, 3), 200, dtype)
    _, reused = masks.reuse(KEY, images, ratio=0.3, upsample="bilinear")
    assert reused.dtype == dtype
    np.testing.assert_array_equal(reused, images)
