"""YOLO12's loss, for one image. A class of -1 marks a padding box."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.models.heads.detectors.boxes import complete_iou, from_centres, sides, to_centres
from gbgm_jax.models.heads.detectors.yolo import BINS

_TOP, _SCORE_POWER, _OVERLAP_POWER = 10, 0.5, 6
_BOX_WEIGHT, _CLASS_WEIGHT, _BIN_WEIGHT = 7.5, 0.5, 1.5
_LEAST_OVERLAP = 1e-3  # CIoU is negative for a tiny box in a large guess, and would teach nothing.


def assign(
    logits: jax.Array,
    predicted: jax.Array,
    points: jax.Array,
    boxes: jax.Array,
    classes: jax.Array,
    least_side: jax.Array | float,
) -> tuple[jax.Array, jax.Array]:
    """Task-aligned assignment (Feng et al., arXiv 2108.07755).

    Each box takes the ten cells inside it that predict it best, and a cell that two boxes want goes
    to the box around it that it overlaps most.

    Args:
        logits: `[cells, classes]`.
        predicted: `[cells, 4]`, the corners of each cell's box, in pixels.
        points: `[cells, 2]`, the x and y of each cell's centre.
        boxes: `[boxes, 4]`, the corners of the true ones.
        classes: `[boxes]`, their classes.
        least_side: A shorter side is taken to be this long, so that every box holds some cells.

    Returns:
        Each cell's box, and its target score from 0 to 1, which is 0 for a cell with no box.
    """
    grown = from_centres(to_centres(boxes).at[:, 2:].max(least_side))
    inside = ((points > grown[:, None, :2]) & (points < grown[:, None, 2:])).all(-1)
    inside &= classes[:, None] >= 0
    floor = _LEAST_OVERLAP * (sides(boxes) < least_side).any(-1, keepdims=True)
    overlaps = jnp.where(inside, jnp.maximum(complete_iou(predicted, boxes[:, None]), floor), 0)
    alignment = jax.nn.sigmoid(logits.T[classes]) ** _SCORE_POWER * overlaps**_OVERLAP_POWER
    best = jax.lax.top_k(jnp.where(inside, alignment, -1), min(_TOP, len(points)))[1]
    rows = jnp.arange(len(boxes))[:, None]
    wanted = jnp.zeros_like(inside).at[rows, best].set(True) & inside
    owners = jnp.where(wanted.sum(0) > 1, overlaps.argmax(0), wanted.argmax(0))
    won = wanted.any(0) & (owners == rows)
    alignment, overlaps = alignment * won, overlaps * won
    # A box's best cell aims at the best overlap that any of its cells has.
    shares = alignment / jnp.maximum(alignment.max(1, keepdims=True), 1e-30)
    return owners, (shares * overlaps.max(1, keepdims=True)).sum(0)


def yolo_loss(
    outputs: Mapping[str, jax.Array],
    points: jax.Array,
    strides: jax.Array,
    boxes: jax.Array,
    classes: jax.Array,
) -> tuple[dict[str, jax.Array], jax.Array]:
    """Returns the loss's summed terms, and the sum of the target scores, which is to divide them.

    Args:
        outputs: The network's `logits`, `boxes` and `bins` for this image.
        points: `[cells, 2]`, the x and y of each cell's centre, in pixels.
        strides: `[cells, 1]`, each cell's side in pixels.
        boxes: `[boxes, 4]`, the corners of the true ones.
        classes: `[boxes]`, their classes.
    """
    logits, predicted = outputs["logits"], outputs["boxes"]
    guesses = jax.lax.stop_gradient((logits, predicted))
    owners, scores = assign(*guesses, points, boxes, classes, least_side=2 * strides.min())
    wanted = boxes[owners]
    targets = scores[:, None] * jax.nn.one_hot(classes[owners], logits.shape[1])
    by_class = optax.sigmoid_binary_cross_entropy(logits, targets).sum()
    by_box = 1 - complete_iou(predicted, wanted)
    # Distribution focal loss: the two bins around each distance share its weight.
    reach = jnp.concatenate([points - wanted[:, :2], wanted[:, 2:] - points], -1) / strides
    reach = jnp.clip(reach, 0, BINS - 1.01)
    shares = jnp.maximum(1 - jnp.abs(reach[..., None] - jnp.arange(BINS)), 0)
    by_bin = optax.softmax_cross_entropy(outputs["bins"], shares).mean(-1)
    terms = {
        "box_loss": _BOX_WEIGHT * (scores * by_box).sum(),
        "class_loss": _CLASS_WEIGHT * by_class,
        "dfl_loss": _BIN_WEIGHT * (scores * by_bin).sum(),
    }
    return terms, scores.sum()
