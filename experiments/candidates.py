"""Structure-aware methods that try to beat CutMix and TrivialAugment.

Each takes `control=True`, under which its blocks get random scores and all else stays the same.
"""

import jax
import jax.numpy as jnp

from gbgm_jax import augment, masks
from gbgm_jax.augment.mixing import Mixed, mixed_labels, partners

_BLOCKS = 8  # Along a side.
_LEAST_TEXTURE = 1.0  # In levels, so that a flat image still has shares.


def _texture(key: jax.Array, images: jax.Array, control: bool, blocks: int = _BLOCKS) -> jax.Array:
    """Each block's radius, as `[..., blocks, blocks]`. The control shuffles them in each image."""
    size = images.shape[-2] // blocks
    scores = masks.block_scores(images, block_size=size, score="radius")[..., ::size, ::size]
    if control:
        flat = scores.reshape(*scores.shape[:-2], -1)
        scores = jax.random.permutation(key, flat, axis=-1, independent=True).reshape(scores.shape)
    return scores + _LEAST_TEXTURE


def _to_pixels(cells: jax.Array, side: int) -> jax.Array:
    size = side // cells.shape[-1]
    return cells.repeat(size, -2).repeat(size, -1)


def _highest(scores: jax.Array, share: jax.Array | float) -> jax.Array:
    """Marks that `share` of the `[..., rows, cols]` cells whose scores are highest."""
    flat = scores.reshape(*scores.shape[:-2], -1)
    ranks = (-flat).argsort(-1).argsort(-1)
    return (ranks < jnp.round(share * flat.shape[-1])).reshape(scores.shape)


def _mixed_by_texture(
    images: jax.Array, labels: jax.Array, partner: jax.Array, keep: jax.Array, texture: jax.Array
) -> Mixed:
    """Each image's label counts as much as the part of its own texture that is still in view."""
    weights = _to_pixels(texture, images.shape[1])
    weights /= weights.sum((1, 2), keepdims=True)
    own, other = (weights * keep).sum((1, 2)), (weights[partner] * ~keep).sum((1, 2))
    shown = masks.apply(images, keep, images[partner])
    return shown, mixed_labels(labels, partner, own / (own + other))


def texture_labels(
    key: jax.Array, images: jax.Array, labels: jax.Array, *, control: bool = False
) -> Mixed:
    """CutMix, with labels that follow the texture that each image shows, in place of its area."""
    box_key, partner_key, score_key = jax.random.split(key, 3)
    rows = jnp.broadcast_to(jnp.arange(len(images))[:, None, None, None], (*images.shape[:3], 1))
    keep = (augment.cutmix(box_key, rows, labels)[0] == rows)[..., 0]
    partner = partners(partner_key, len(images))
    return _mixed_by_texture(images, labels, partner, keep, _texture(score_key, images, control))


def texture_paste(
    key: jax.Array, images: jax.Array, labels: jax.Array, *, control: bool = False
) -> Mixed:
    """Pastes the partner's textured blocks over this image's flat ones, so both objects survive."""
    partner_key, score_key, share_key, noise_key = jax.random.split(key, 4)
    partner, texture = partners(partner_key, len(images)), _texture(score_key, images, control, 4)
    relative = jnp.log(texture / texture.mean((1, 2), keepdims=True))
    gain = relative[partner] - relative + 0.3 * jax.random.gumbel(noise_key, texture.shape)
    pasted = _highest(gain, jax.random.uniform(share_key, (len(images), 1), maxval=0.5))
    return _mixed_by_texture(images, labels, partner, ~_to_pixels(pasted, images.shape[1]), texture)


def kept_from_policy(
    key: jax.Array, images: jax.Array, labels: jax.Array, *, control: bool = False
) -> Mixed:
    """TrivialAugment, after which the most textured quarter of the blocks is put back."""
    policy_key, score_key = jax.random.split(key)
    safe = _to_pixels(_highest(_texture(score_key, images, control, 4), 0.25), images.shape[1])
    return masks.apply(images, safe, augment.trivialaugment(policy_key, images)), labels


def gentle_cutout(key: jax.Array, image: jax.Array, *, control: bool = False) -> jax.Array:
    """Of three draws of Cutout, the one whose square covers the least texture for its area."""
    score_key, *keys = jax.random.split(key, 4)
    texture = _to_pixels(_texture(score_key, image, control), len(image))
    keeps = jnp.stack([masks.cutout(one, image) for one in keys])
    return keeps[((texture * ~keeps).sum((1, 2)) / (~keeps).sum((1, 2))).argmin()]


def shifted_sampling(key: jax.Array, image: jax.Array, *, control: bool = False) -> jax.Array:
    """Hides a quarter of a 4x4 grid that starts anywhere. Flat blocks are the more likely to go."""
    shift_key, score_key, noise_key = jax.random.split(key, 3)
    shift = jax.random.randint(shift_key, (2,), 0, len(image))
    texture = _texture(score_key, jnp.roll(image, shift, (0, 1)), control, 4)
    hidden = _highest(jax.random.gumbel(noise_key, texture.shape) - jnp.log(texture), 0.25)
    return jnp.roll(~_to_pixels(hidden, len(image)), -shift, (0, 1))
