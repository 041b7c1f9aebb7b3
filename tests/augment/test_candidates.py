"""The search's candidates do what they say, and their controls do not look at the texture."""

import jax
import numpy as np
import pytest

from experiments import candidates

KEY, COUNT = jax.random.key(0), 256
LABELS = np.eye(COUNT, dtype=np.float32)


def half_textured():
    """An even chequer on the left, and flat on the right. No two images share a pixel."""
    chequer = 128 * (np.indices((32, 32)).sum(0) % 2) * (np.arange(32) < 16)
    levels = np.arange(COUNT)[:, None, None] + chequer
    return levels.astype(np.uint8)[..., None].repeat(3, -1)


def share_on_the_flat_half(changed):
    return changed[:, :, 16:].sum() / changed.sum()


@pytest.mark.parametrize("mask", [candidates.gentle_cutout, candidates.shifted_sampling])
def test_a_mask_prefers_flat_blocks_and_its_control_does_not(mask):
    keys, images = jax.random.split(KEY, COUNT), half_textured()
    scored, control = (
        ~jax.jit(jax.vmap(lambda *a, c=c: mask(*a, control=c)))(keys, images) for c in (False, True)
    )
    assert share_on_the_flat_half(scored) > 0.7
    assert share_on_the_flat_half(control) == pytest.approx(0.5, abs=0.07)


def test_the_policy_spares_textured_blocks_alone():
    images = half_textured()
    shown, labels = jax.jit(candidates.kept_from_policy)(KEY, images, LABELS)
    spared = (shown == images).reshape(COUNT, 4, 8, 4, 8, 3).all((2, 4, 5))
    assert spared[:, :, :2].sum((1, 2)).min() == 4
    assert spared[:, :, 2:].sum((1, 2)).min() == 0
    np.testing.assert_array_equal(labels, LABELS)


def test_labels_follow_the_texture_that_is_shown():
    images = half_textured()
    shown, labels = jax.jit(candidates.texture_labels)(KEY, images, LABELS)
    kept_texture = (shown == images).all(-1)[:, :, :16].mean((1, 2))
    np.testing.assert_allclose(labels.diagonal(), kept_texture, atol=0.03)


def test_texture_is_pasted_over_flat_blocks():
    images = half_textured()
    images[::2] = images[::2, :, ::-1]
    shown, labels = jax.jit(candidates.texture_paste)(KEY, images, LABELS)
    partner = (labels * (1 - LABELS)).argmax(1)
    opposite = (partner % 2 == 0) & (np.arange(COUNT) % 2 == 1) & (labels.diagonal() < 1)
    assert share_on_the_flat_half((shown != images).any(-1)[opposite]) == 1
