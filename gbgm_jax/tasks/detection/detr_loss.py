"""RT-DETR's matching, denoising and loss. Boxes are centred, and run from 0 to 1.

A class of -1 marks a padding box; those come last.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from gbgm_jax.models.heads.detectors.boxes import from_centres, generalised_iou, iou, to_centres
from gbgm_jax.models.heads.detectors.rtdetr import Hints
from gbgm_jax.tasks.detection.assignment import cheapest_owners

_CLASS_COST, _DISTANCE_WEIGHT, _OVERLAP_WEIGHT = 2, 5, 2
_RELABELLED = 0.25


def _box_losses(predicted: jax.Array, boxes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """By the distance, and by the overlap."""
    overlaps = generalised_iou(from_centres(predicted), from_centres(boxes))
    return _DISTANCE_WEIGHT * jnp.abs(predicted - boxes).sum(-1), _OVERLAP_WEIGHT * (1 - overlaps)


def match(
    logits: jax.Array, predicted: jax.Array, boxes: jax.Array, classes: jax.Array
) -> jax.Array:
    """Matches one image's boxes to queries at the least cost.

    Args:
        logits: `[queries, classes]`.
        predicted: `[queries, 4]`, each query's box.
        boxes: `[boxes, 4]`, the true ones.
        classes: `[boxes]`, their classes.

    Returns:
        `[queries]`: the box that each query is matched to, or -1.
    """
    chances = jax.nn.sigmoid(logits.T[classes])
    # The focal loss of calling the box's class present, less that of calling it absent.
    present = 0.25 * (1 - chances) ** 2 * -jnp.log(chances + 1e-8)
    absent = 0.75 * chances**2 * -jnp.log(1 - chances + 1e-8)
    costs = _CLASS_COST * (present - absent) + jnp.add(*_box_losses(predicted, boxes[:, None]))
    return cheapest_owners(costs, classes >= 0)


def _query_losses(
    logits: jax.Array, predicted: jax.Array, owners: jax.Array, boxes: jax.Array, classes: jax.Array
) -> dict[str, jax.Array]:
    """Each query's varifocal loss (Zhang et al., arXiv 2008.13367) and box losses, in one image."""
    matched, wanted = owners >= 0, boxes[owners]
    chosen = jax.nn.one_hot(jnp.where(matched, classes[owners], -1), logits.shape[-1])
    overlaps = iou(from_centres(predicted), from_centres(wanted))
    targets = jax.lax.stop_gradient(overlaps)[..., None] * chosen
    chances = jax.lax.stop_gradient(jax.nn.sigmoid(logits))
    weights = targets + 0.75 * chances**2 * (1 - chosen)
    by_class = (weights * optax.sigmoid_binary_cross_entropy(logits, targets)).sum(-1)
    by_distance, by_overlap = (jnp.where(matched, one, 0) for one in _box_losses(predicted, wanted))
    return {"class_loss": by_class, "l1_loss": by_distance, "giou_loss": by_overlap}


def matched_loss(
    outputs: Mapping[str, jax.Array], boxes: jax.Array, classes: jax.Array
) -> dict[str, jax.Array]:
    """Returns the loss's terms, summed over images and stages. Each stage is matched on its own.

    Args:
        outputs: RT-DETR's `stage_logits`, `[stages, N, queries, classes]`, and `stage_boxes`.
        boxes: `[N, boxes, 4]`, the true ones.
        classes: `[N, boxes]`, their classes.
    """

    def one(logits: jax.Array, predicted: jax.Array, *truth: jax.Array) -> dict[str, jax.Array]:
        owners = match(*jax.lax.stop_gradient((logits, predicted)), *truth)
        return _query_losses(logits, predicted, owners, *truth)

    by_stage_and_image = jax.vmap(jax.vmap(one), (0, 0, None, None))
    terms = by_stage_and_image(outputs["stage_logits"], outputs["stage_boxes"], boxes, classes)
    return jax.tree.map(jnp.sum, terms)


def draw_noise(key: jax.Array, slots: int, num_classes: int) -> dict[str, jax.Array]:
    """Draws from `key` the noise for one image's hints, of which there are `slots`.

    Returns:
        `classes`, `[slots]`: a class below `num_classes`, or -1 where the hint keeps its own; and
        `shifts`, `[slots, 4]`: from -1 to 1, for each side of its box.
    """
    chance_key, class_key, shift_key = jax.random.split(key, 3)
    relabelled = jax.random.bernoulli(chance_key, _RELABELLED, (slots,))
    classes = jax.random.randint(class_key, (slots,), 0, num_classes)
    return {
        "classes": jnp.where(relabelled, classes, -1),
        "shifts": jax.random.uniform(shift_key, (slots, 4), minval=-1, maxval=1),
    }


class Denoising(NamedTuple):
    """Contrastive denoising (Zhang et al., arXiv 2203.03605), in a fixed number of slots.

    A group has a near and a far copy of every box, padded to the batch's fullest image. The near
    copy must find its box again, and the far one must report nothing.

    Attributes:
        sources: `[slots]`, the box that each slot copies.
        far: `[slots]`, whether the copy is a far one.
        groups: `[slots]`, the group that each slot is in.
        group_count: The number of groups in use. The slots of later ones add no loss.
    """

    sources: jax.Array
    far: jax.Array
    groups: jax.Array
    group_count: jax.Array

    @classmethod
    def plan(cls, slots: int, wanted: int, fullest: jax.Array) -> "Denoising":
        """Lays out as many groups as `wanted` near copies allow, and at least one.

        Args:
            slots: At least twice the larger of `wanted` and `fullest`.
            wanted: The number of near copies to aim for.
            fullest: The most boxes in any image of the batch. With 0, there are no groups.
        """
        size = jnp.maximum(fullest, 1)
        copies, sources = jnp.divmod(jnp.arange(slots), size)
        count = jnp.where(fullest > 0, jnp.maximum(wanted // size, 1), 0)
        return cls(sources, copies % 2 == 1, copies // 2, count)

    def hints(
        self, noise: Mapping[str, jax.Array], boxes: jax.Array, classes: jax.Array, none: int
    ) -> Hints:
        """Returns the decoder's denoising queries: noisy copies of the true boxes.

        Args:
            noise: What `draw_noise` gives, stacked for the `N` images.
            boxes: `[N, boxes, 4]`, the true ones.
            classes: `[N, boxes]`, their classes.
            none: The class to give a copy of a padding box.
        """
        boxes, classes = boxes[:, self.sources], classes[:, self.sources]
        # A near copy's sides move by up to half the box's size, and a far one's by half to all.
        shifts = noise["shifts"] + jnp.sign(noise["shifts"]) * self.far[:, None]
        corners = from_centres(boxes) + shifts * jnp.tile(boxes[..., 2:] / 2, 2)
        noisy = jnp.where(noise["classes"] >= 0, noise["classes"], classes)
        centred = to_centres(jnp.clip(corners, 0, 1))
        return Hints(jnp.where(classes >= 0, noisy, none), centred, self.groups)

    def loss(
        self, outputs: Mapping[str, jax.Array], boxes: jax.Array, classes: jax.Array
    ) -> jax.Array:
        """Returns the hints' loss, summed over images and stages, and averaged over groups.

        `outputs` has RT-DETR's `hint_logits` and `hint_boxes`; the rest is as for `hints`.
        """
        owners = jnp.where((classes[:, self.sources] >= 0) & ~self.far, self.sources, -1)
        every = jax.vmap(jax.vmap(_query_losses), (0, 0, None, None, None))
        terms = every(outputs["hint_logits"], outputs["hint_boxes"], owners, boxes, classes)
        losses = jax.tree.reduce(jnp.add, terms)
        return losses.sum(where=self.groups < self.group_count) / jnp.maximum(self.group_count, 1)
