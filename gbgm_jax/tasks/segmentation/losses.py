"""A segmenter's loss terms, each summed over the labelled pixels of a batch."""

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.data.decode.label_maps import IGNORED


def cross_entropy(logits: jax.Array, labels: jax.Array, smoothing: float) -> jax.Array:
    """For `[N, H, W, classes]` `logits` and `[N, H, W]` `labels`, with this label `smoothing`."""
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), smoothing)
    return optax.softmax_cross_entropy(logits, targets).sum(where=labels != IGNORED)


def dice(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """One less each image's mean Dice over the classes that it shows, for each of its pixels.

    It is taken image by image, so that devices and accumulation change nothing.
    """
    counted = (labels != IGNORED)[..., None]
    chances, targets = jax.nn.softmax(logits) * counted, jax.nn.one_hot(labels, logits.shape[-1])
    shared, true = (chances * targets).sum((1, 2)), targets.sum((1, 2))
    scores = 2 * shared / jnp.maximum(chances.sum((1, 2)) + true, 1)
    means = scores.sum(1) / jnp.maximum(jnp.count_nonzero(true, axis=1), 1)
    return ((1 - means) * true.sum(1)).sum()
