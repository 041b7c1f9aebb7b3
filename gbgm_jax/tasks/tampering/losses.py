"""ADCD-Net's loss terms, for one page. Only `counted` pixels take part."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.models.heads.adcd import unit_length
from gbgm_jax.trees import Batch, Tree

WEIGHTS = {
    "cross_entropy": 3.0,
    "lovasz": 1.0,
    "rebuilding": 1.0,
    "alignment": 1.0,
    "contrast": 0.2,
    "norm": 0.1,
}
_TEMPERATURE, _FEWEST_SAMPLES, _MOST_SAMPLES = 0.1, 3, 512


def _mean(values: jax.Array, counted: jax.Array) -> jax.Array:
    return values.sum(where=counted) / jnp.maximum(counted.sum(), 1)


def _members(tampered: jax.Array, counted: jax.Array) -> jax.Array:
    """`[2, pixels]`: the counted pixels that are tampered, and those that are not."""
    return jnp.stack([tampered & counted, ~tampered & counted]).reshape(2, -1)


def lovasz(logits: jax.Array, tampered: jax.Array, counted: jax.Array) -> jax.Array:
    """The Lovász-softmax loss (Berman et al., arXiv 1705.08790), over the classes present.

    `logits` are `[H, W, 2]`, with the tampered class second. The two maps are `[H, W]` booleans.
    """
    chances = jax.nn.sigmoid(logits[..., 1] - logits[..., 0])
    errors = (jnp.abs(tampered - chances) * counted).ravel()  # The same for both classes.
    order = jnp.argsort(-jax.lax.stop_gradient(errors))
    members = _members(tampered, counted)[:, order]
    # Each class's Jaccard loss if the pixels up to each one, worst first, were all wrong.
    missed, totals = members.cumsum(1), members.sum(1, keepdims=True)
    jaccard = 1 - (totals - missed) / jnp.maximum(totals + missed[::-1], 1)
    return _mean(jnp.diff(jaccard, prepend=0) @ errors[order], totals[:, 0] > 0)


def contrast(
    key: jax.Array, features: jax.Array, tampered: jax.Array, counted: jax.Array, samples: int
) -> jax.Array:
    """The supervised contrastive loss (Khosla et al., arXiv 2004.11362) between the two classes.

    It draws with `key` up to `samples` pixels of each class from `features`, `[H, W, C]`, and is 0
    if either class has fewer than three. The two maps are `[H, W]` booleans.
    """
    members = _members(tampered, counted)
    draws = jnp.where(members, jax.random.uniform(key, members.shape[1:]), -1)
    draws, places = jax.lax.top_k(draws, min(samples, members.shape[1]))
    real = draws >= 0
    vectors = unit_length(features.reshape(-1, features.shape[-1])[places]) * real[..., None]
    flat, sizes = vectors.reshape(-1, vectors.shape[-1]), real.sum(1, keepdims=True)
    others = real.ravel() & ~jnp.eye(len(flat), dtype=bool)
    spread = jnp.log(jnp.exp(flat @ flat.T / _TEMPERATURE).sum(1, where=others) + 1e-8)
    # The mean cosine with the rest of a pixel's class, from the class's sum.
    fellows = (vectors * (vectors.sum(1, keepdims=True) - vectors)).sum(-1)
    losses = spread.reshape(real.shape) - fellows / jnp.maximum(sizes - 1, 1) / _TEMPERATURE
    return _mean(losses, real) * (sizes.min() >= _FEWEST_SAMPLES)


def loss_terms(
    key: jax.Array, outputs: Mapping[str, Tree], wanted: Batch, smoothing: float
) -> Batch:
    """Returns each term of the loss, unweighted, under its name in `WEIGHTS`.

    Args:
        key: Draws the pixels that are contrasted.
        outputs: What ADCD-Net gives for this page in training.
        wanted: `tampered` and `counted`, `[H, W]` booleans; `aligned`, whether the JPEG grid is;
            and the `inputs` to rebuild, `[H, W, 4]`, with the DCT magnitudes last.
        smoothing: The cross-entropy's label smoothing, from 0 to 1.
    """
    tampered, counted = wanted["tampered"], wanted["counted"]
    targets = optax.smooth_labels(jax.nn.one_hot(tampered.astype(int), 2), smoothing)
    errors = jnp.abs(outputs["rebuilt"] - wanted["inputs"])
    terms = {
        "cross_entropy": _mean(optax.softmax_cross_entropy(outputs["logits"], targets), counted),
        "lovasz": lovasz(outputs["logits"], tampered, counted),
        "rebuilding": _mean(errors[..., :3].mean(-1) + errors[..., 3], counted),
    }
    if "alignment" in outputs:
        log_chances = jax.nn.log_softmax(outputs["alignment"])
        terms["alignment"] = -log_chances[wanted["aligned"].astype(int)]
    samples = min(_MOST_SAMPLES, 2 * len(tampered))
    contrasts, norms = [], []
    for level, features in enumerate(outputs["features"]):
        step = len(tampered) // len(features)
        maps = tampered[::step, ::step], counted[::step, ::step]
        level_key = jax.random.fold_in(key, level)
        contrasts.append(contrast(level_key, outputs["projections"][level], *maps, samples))
        lengths = jnp.sqrt(jnp.square(features.astype(jnp.float32)).sum(-1) + 1e-12)
        norms.append(_mean(lengths, maps[1]))
    return terms | {"contrast": jnp.stack(contrasts).sum(), "norm": jnp.stack(norms).mean()}
