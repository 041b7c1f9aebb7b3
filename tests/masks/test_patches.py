import numpy as np
import pytest

from gbgm_jax import masks
from gbgm_jax.errors import InputError
from tests.helpers import KEY, noise


def half_flat(count, side=56):
    images = np.repeat(noise(1, side, side, 3), count, 0)
    images[:, :, side // 2 :] = 90
    return images


@pytest.mark.parametrize(
    ("guide", "least", "most"),
    [("random", 0.47, 0.53), ("gbgm", 0.85, 1), ("gbgm_hidden", 0, 0.15)],
)
def test_a_guide_sets_which_patches_show_but_not_how_many(guide, least, most):
    keep = np.asarray(masks.mae_mask(KEY, half_flat(64), guide=guide, patch_size=4))
    assert set(keep.sum((1, 2))) == {49 * 16}
    assert least < keep[:, :, :28].sum() / keep.sum() < most
    assert len({one.tobytes() for one in keep}) == 64


@pytest.mark.parametrize("images", [np.zeros((3, 28, 20, 1), np.float32), noise(3, 28, 20, 3)])
def test_odd_grids_and_flat_images_keep_the_count(images):
    keep = masks.mae_mask(KEY, images, patch_size=4, ratio=0.1)
    assert keep.sum((1, 2)).tolist() == [31 * 16] * 3


def test_any_mask_is_fitted_to_the_count_and_its_holes_go_first():
    given = masks.cutout(KEY, noise(8, 32, 32, 3))
    keep, visible = masks.visible_patches(KEY, given[..., None], patch_size=4)
    assert not (keep & ~given).any()
    for one, numbers in zip(keep, visible, strict=True):
        np.testing.assert_array_equal(np.flatnonzero(one[::4, ::4]), numbers)
    assert visible.shape == (8, 16)


@pytest.mark.parametrize(
    ("options", "cause"), [({"patch_size": 5}, "do not tile"), ({"ratio": 1}, "none or all")]
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        masks.mae_mask(KEY, noise(32, 32, 3), **options)
