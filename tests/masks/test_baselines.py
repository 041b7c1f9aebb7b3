import numpy as np
import pytest

from gbgm_jax import masks
from tests.helpers import KEY


def hidden(mask, count, rows, cols=None, **options):
    images = np.zeros((count, rows, cols or rows, 1), np.uint8)
    return ~np.asarray(mask(KEY, images, **options))


def rectangles(holes):
    """The heights and widths of holes that must each be one rectangle."""
    rows, cols = holes.any(2), holes.any(1)
    np.testing.assert_array_equal(holes, rows[:, :, None] & cols[:, None])
    assert (np.diff(rows, prepend=False, append=False).sum(1) == 2).all()
    return rows.sum(1), cols.sum(1)


def test_cutout_is_a_clipped_square_with_a_uniform_centre():
    heights, widths = rectangles(hidden(masks.cutout, 3000, 32))
    sides = [min(centre + 8, 32) - max(centre - 8, 0) for centre in range(32)]
    assert set(heights) == set(widths) == set(sides)
    assert (heights * widths).mean() == pytest.approx(np.mean(sides) ** 2, rel=0.02)


def test_random_erasing_matches_rejection_sampling():
    heights, widths = rectangles(hidden(masks.random_erasing, 4000, 32))
    rng = np.random.default_rng(0)
    areas = 1024 * rng.uniform(0.02, 0.4, 40000)
    aspects = np.exp(rng.uniform(np.log(0.3), np.log(3.3), 40000))
    tall, wide = np.round(np.sqrt(areas * aspects)), np.round(np.sqrt(areas / aspects))
    fits = (tall <= 32) & (wide <= 32)
    for ours, theirs in ((heights * widths, tall * wide), (heights / widths, tall / wide)):
        for limit in np.quantile(theirs[fits], [0.1, 0.3, 0.5, 0.7, 0.9]):
            expected = (theirs[fits] <= limit).mean()
            assert (ours <= limit).mean() == pytest.approx(expected, abs=0.025)


def test_random_erasing_ends_when_nothing_fits():
    heights, _ = rectangles(hidden(masks.random_erasing, 20, 8, 64, area=(0.9, 0.9)))
    assert (heights == 8).all()


@pytest.mark.parametrize(("count", "side", "area"), [(2000, 32, 0.36), (300, 224, 0.16)])
def test_gridmask_keeps_the_stripe_that_its_ratio_names(count, side, area):
    assert hidden(masks.gridmask, count, side).mean() == pytest.approx(area, abs=0.01)


def test_gridmask_repeats_with_its_period():
    holes = hidden(masks.gridmask, 8, 40, period=(10, 10))
    np.testing.assert_array_equal(holes, np.tile(holes[:, :10, :10], (1, 4, 4)))
    assert (holes[:, :10, :10].sum((1, 2)) == 36).all()


def test_hide_and_seek_hides_whole_cells_or_nothing():
    holes = hidden(masks.hide_and_seek, 1000, 30, cell_sizes=(0, 7))
    np.testing.assert_array_equal(holes, holes[:, ::7, ::7].repeat(7, 1).repeat(7, 2)[:, :30, :30])
    touched = holes.any((1, 2))
    assert touched.mean() == pytest.approx(0.5, abs=0.05)
    assert holes[touched].mean() == pytest.approx(0.5, abs=0.02)


def test_fencemask_is_two_sets_of_stripes():
    options = {"width": (0.05, 0.05), "gap": (0.2, 0.2)}
    upright = hidden(masks.fencemask, 8, 100, max_angle=0, **options)
    np.testing.assert_array_equal(upright, upright.all(2)[:, :, None] | upright.all(1)[:, None])
    assert (upright.all(2).sum(1) == 20).all()
    assert hidden(masks.fencemask, 50, 100, **options).mean() == pytest.approx(0.36, abs=0.01)
