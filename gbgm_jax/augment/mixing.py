"""Mixing two images and their labels: `fn(key, images, labels, *, options) -> (images, labels)`.

Each image of a batch has a partner, a share and a box of its own.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax import masks
from gbgm_jax.augment.saliency import most_salient
from gbgm_jax.errors import require, require_fraction, require_positive
from gbgm_jax.masks.blocks import is_large
from gbgm_jax.masks.checks import require_channels_last
from gbgm_jax.masks.fill import blend_bytes
from gbgm_jax.target import current_target

Mixed = tuple[jax.Array, jax.Array]  # Images, and their labels.
MixFunction = Callable[..., Mixed]
_STEPS = 256  # Mixup's share is a whole number of these, so that bytes blend exactly.
_QUANTILES = 4096


def partners(key: jax.Array, count: int) -> jax.Array:
    """Draws a partner for each of `count` examples. Each serves once, and none is its own.

    Args:
        key: The random key.
        count: The size of the batch. In a batch of one, the example is its own partner.

    Returns:
        Int32 `[count]`: each example's partner's row.
    """
    order = jax.random.permutation(key, count)
    return jnp.zeros_like(order).at[order].set(jnp.roll(order, 1))


def mixed_labels(labels: jax.Array, partner: jax.Array, own_share: jax.Array) -> jax.Array:
    """Blends each row of `labels` with that of its `partner`, keeping its `own_share` of it."""
    return own_share[:, None] * labels + (1 - own_share[:, None]) * labels[partner]


def _require_a_batch(images: jax.Array, labels: jax.Array, prob: float = 1.0) -> None:
    require_channels_last(images.shape)
    require(
        images.ndim == 4, f"images must be [count, height, width, channels], not {images.shape}"
    )
    require(
        labels.ndim == 2 and len(labels) == len(images),
        f"labels must be [{len(images)}, classes] shares, as jax.nn.one_hot gives, "
        f"not {labels.shape}",
    )
    require_fraction("prob", prob)


def _beta(uniform: jax.Array, alpha: float) -> jax.Array:
    """From uniform draws to Beta(alpha, alpha), by a table. JAX's own sampler needs a loop."""
    require_positive("alpha", alpha)
    if alpha == 1:
        return uniform
    # The density is summed over logits, where it is smooth for any alpha. JAX has no inverse of it.
    logits = np.linspace(-1, 1, 8 * _QUANTILES) * (12 / alpha + 12 / alpha**0.5)
    density = np.exp(2 * alpha * (np.log(2) - np.logaddexp(logits / 2, -logits / 2)))
    below = (density.cumsum() - density / 2) / density.sum()
    chances = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    quantiles = (1 + np.tanh(np.interp(chances, below, logits) / 2)) / 2
    return jnp.asarray(quantiles)[(uniform * _QUANTILES).astype(jnp.int32)]


def _blended(images: jax.Array, labels: jax.Array, partner: jax.Array, share: jax.Array) -> Mixed:
    steps = jnp.round(_STEPS * share)
    own = steps[:, None, None, None]
    if images.dtype == jnp.uint8:
        own, wide = own.astype(jnp.uint16), images.astype(jnp.uint16)
        blend = (own * wide + (_STEPS - own) * images[partner] + _STEPS // 2) // _STEPS
    else:
        blend = (own * images + (_STEPS - own) * images[partner]) / _STEPS
        blend = blend if jnp.issubdtype(images.dtype, jnp.floating) else jnp.round(blend)
    return blend.astype(images.dtype), mixed_labels(labels, partner, steps / _STEPS)


def _with_box(
    images: jax.Array, partner: jax.Array, kept_rows: jax.Array, kept_columns: jax.Array
) -> jax.Array:
    """Shows the partner where both the `[N, H]` rows and the `[N, W]` columns are False."""
    lines = images.reshape(*images.shape[:2], -1)  # One pass over whole lines, with no copy first.
    rows, columns = kept_rows[:, :, None], kept_columns.repeat(images.shape[-1], 1)[:, None]
    if images.dtype == jnp.uint8 and current_target().is_cpu:
        rows, columns = jax.lax.optimization_barrier((jnp.uint8(rows), jnp.uint8(columns)))
        return blend_bytes(lines, rows | columns, lines[partner]).reshape(images.shape)
    return jnp.where(rows | columns, lines, lines[partner]).reshape(images.shape)


def _pasted(
    images: jax.Array, labels: jax.Array, partner: jax.Array, share: jax.Array, centres: jax.Array
) -> Mixed:
    """Pastes a box around each of the `[N, 2]` `centres`. Labels follow what the edges leave."""
    sides = jnp.array(images.shape[1:3])
    reach = (sides * jnp.sqrt(1 - share)[:, None]).astype(jnp.int32) // 2
    starts, stops = jnp.maximum(centres - reach, 0), jnp.minimum(centres + reach, sides)
    outside = []
    for axis, length in enumerate(images.shape[1:3]):
        places = jnp.arange(length)
        outside.append((places < starts[:, axis, None]) | (places >= stops[:, axis, None]))
    own_share = 1 - (stops - starts).prod(1) / sides.prod()
    return _with_box(images, partner, *outside), mixed_labels(labels, partner, own_share)


def _draws(key: jax.Array, count: int, alpha: float, prob: float) -> tuple[jax.Array, ...]:
    """Each example's partner, its own share, and `[N, 2]` uniform numbers for a place."""
    partner_key, rest_key = jax.random.split(key)
    uniform = jax.random.uniform(rest_key, (count, 4))
    share = jnp.where(uniform[:, 0] < prob, _beta(uniform[:, 1], alpha), 1)
    return partners(partner_key, count), share, uniform[:, 2:]


@functools.partial(jax.jit, static_argnames=("alpha", "prob"))
def mixup(
    key: jax.Array,
    images: jax.Array,
    labels: jax.Array,
    *,
    alpha: float | None = None,
    prob: float = 1.0,
) -> Mixed:
    """Mixup (arXiv 1710.09412): blends each image, and its label, with another's.

    Args:
        key: The random key. Each image gets its own partner and share from it.
        images: `[N, H, W, C]`, uint8 or float.
        labels: `[N, classes]` shares, such as `jax.nn.one_hot` gives.
        alpha: The share is drawn from Beta(alpha, alpha), in steps of 1/256; above 0. Default: 0.2
            if the shorter side is 112 px or more, and otherwise 1.
        prob: The chance that an image is mixed, from 0 to 1. Default: 1.

    Returns:
        Images of the same shape and dtype, and float labels.
    """
    _require_a_batch(images, labels, prob)
    alpha = (0.2 if is_large(images) else 1.0) if alpha is None else alpha
    partner, share, _ = _draws(key, len(images), alpha, prob)
    return _blended(images, labels, partner, share)


@functools.partial(jax.jit, static_argnames=("alpha", "prob"))
def cutmix(
    key: jax.Array, images: jax.Array, labels: jax.Array, *, alpha: float = 1.0, prob: float = 1.0
) -> Mixed:
    """CutMix (arXiv 1905.04899): a box shows another image, and the label follows the pixels.

    Args:
        key: The random key. Each image gets its own partner and box from it.
        images: `[N, H, W, C]`, uint8 or float.
        labels: `[N, classes]` shares, such as `jax.nn.one_hot` gives.
        alpha: The box's share of the area, before the edges cut it, is drawn from
            Beta(alpha, alpha); above 0. Default: 1.
        prob: The chance that an image is mixed, from 0 to 1. Default: 1.

    Returns:
        Images of the same shape and dtype, and float labels.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import augment
        >>> images, labels = jnp.ones((4, 32, 32, 3)), jnp.eye(4)
        >>> images, labels = augment.cutmix(jax.random.key(0), images, labels)
        >>> bool(jnp.allclose(labels.sum(axis=1), 1))
        True
    """
    _require_a_batch(images, labels, prob)
    partner, share, place = _draws(key, len(images), alpha, prob)
    centres = (place * jnp.array(images.shape[1:3])).astype(jnp.int32)
    return _pasted(images, labels, partner, share, centres)


@functools.partial(jax.jit, static_argnames=("alpha", "prob"))
def saliencymix(
    key: jax.Array, images: jax.Array, labels: jax.Array, *, alpha: float = 1.0, prob: float = 0.5
) -> Mixed:
    """SaliencyMix (arXiv 2006.01791): CutMix, with the box on the partner's most salient point.

    Args:
        key: The random key. Each image gets its own partner and box size from it.
        images: `[N, H, W, C]`, uint8 or float.
        labels: `[N, classes]` shares, such as `jax.nn.one_hot` gives.
        alpha: As in `cutmix`. Default: 1.
        prob: The chance that an image is mixed, from 0 to 1. Default: 0.5.

    Returns:
        Images of the same shape and dtype, and float labels.
    """
    _require_a_batch(images, labels, prob)
    partner, share, _ = _draws(key, len(images), alpha, prob)
    return _pasted(images, labels, partner, share, jax.vmap(most_salient)(images)[partner])


@functools.partial(jax.jit, static_argnames=("mixup_alpha", "cutmix_alpha", "prob"))
def mixup_or_cutmix(
    key: jax.Array,
    images: jax.Array,
    labels: jax.Array,
    *,
    mixup_alpha: float = 0.8,
    cutmix_alpha: float = 1.0,
    prob: float = 1.0,
) -> Mixed:
    """Gives each image `mixup` or `cutmix` with equal chance, as transformers are trained.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[N, H, W, C]`, uint8 or float.
        labels: `[N, classes]` shares, such as `jax.nn.one_hot` gives.
        mixup_alpha: The `alpha` of `mixup`. Default: 0.8.
        cutmix_alpha: The `alpha` of `cutmix`. Default: 1.
        prob: The chance that an image is mixed at all, from 0 to 1. Default: 1.

    Returns:
        Images of the same shape and dtype, and float labels.
    """
    choice_key, mix_key = jax.random.split(key)
    blended = mixup(mix_key, images, labels, alpha=mixup_alpha, prob=prob)
    pasted = cutmix(mix_key, images, labels, alpha=cutmix_alpha, prob=prob)
    return either(choice_key, 0.5, blended, pasted)


@jax.jit
def mix_masked(key: jax.Array, images: jax.Array, labels: jax.Array, keep: jax.Array) -> Mixed:
    """Makes any mask a mixing mask: what it hides shows another image, and the label follows.

    Args:
        key: The random key, which draws each image's partner.
        images: `[N, H, W, C]`, uint8 or float.
        labels: `[N, classes]` shares, such as `jax.nn.one_hot` gives.
        keep: Boolean `[N, H, W]`, as a mask gives it. False shows the partner.

    Returns:
        Images of the same shape and dtype, and float labels.
    """
    _require_a_batch(images, labels)
    shape = images.shape[:3]
    require(keep.shape == shape, f"keep must have the shape {shape}, not {keep.shape}")
    partner, own_share = partners(key, len(images)), keep.astype(bool).sum((1, 2)) / keep[0].size
    return masks.apply(images, keep, images[partner]), mixed_labels(labels, partner, own_share)


def either(key: jax.Array, chance: float, first: Mixed, second: Mixed) -> Mixed:
    """Takes each example from the `first` batch with this `chance`, and else from the `second`."""
    is_first = jax.random.uniform(key, (len(first[0]),)) < chance
    images = jnp.where(is_first[:, None, None, None], first[0], second[0])
    return images, jnp.where(is_first[:, None], first[1], second[1])


MIXES: dict[str, MixFunction] = {
    "mixup": mixup,
    "cutmix": cutmix,
    "saliencymix": saliencymix,
    "mixup_or_cutmix": mixup_or_cutmix,
}
