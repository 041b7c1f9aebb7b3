"""Arithmetic on boxes. A box is `[..., 4]` corners: left, top, right, bottom.

The functions of two arrays of boxes broadcast them, and give one number for each pair.
"""

import jax
import jax.numpy as jnp

_TINY = 1e-9


def from_centres(centred: jax.Array) -> jax.Array:
    """Converts `[..., 4]` of the centre's x and y, the width and the height to corners."""
    centres, halves = centred[..., :2], centred[..., 2:] / 2
    return jnp.concatenate([centres - halves, centres + halves], -1)


def to_centres(boxes: jax.Array) -> jax.Array:
    """Converts corners to `[..., 4]` of the centre's x and y, the width and the height."""
    return jnp.concatenate([(boxes[..., :2] + boxes[..., 2:]) / 2, sides(boxes)], -1)


def sides(boxes: jax.Array) -> jax.Array:
    """Each box's width and height, as `[..., 2]`."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: jax.Array) -> jax.Array:
    """Each box's area, as `[...]`."""
    return _product(sides(boxes))


def _product(pairs: jax.Array) -> jax.Array:
    return pairs[..., 0] * pairs[..., 1]


def _overlap_and_union(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    shared = jnp.minimum(a[..., 2:], b[..., 2:]) - jnp.maximum(a[..., :2], b[..., :2])
    overlap = _product(jnp.maximum(shared, 0))
    return overlap, area(a) + area(b) - overlap + _TINY


def _hull_sides(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.maximum(a[..., 2:], b[..., 2:]) - jnp.minimum(a[..., :2], b[..., :2])


def iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """The area of the intersection over that of the union, from 0 to 1."""
    return jnp.divide(*_overlap_and_union(a, b))


def generalised_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """IoU less the empty share of the box around both, from -1 to 1 (arXiv 1902.09630)."""
    overlap, union = _overlap_and_union(a, b)
    return overlap / union - 1 + union / (_product(_hull_sides(a, b)) + _TINY)


def complete_iou(a: jax.Array, b: jax.Array) -> jax.Array:
    """IoU less penalties for distant centres and unlike shapes; at most 1 (arXiv 1911.08287)."""
    plain = iou(a, b)
    apart = to_centres(a)[..., :2] - to_centres(b)[..., :2]
    distance = (apart**2).sum(-1) / ((_hull_sides(a, b) ** 2).sum(-1) + _TINY)
    first, second = (jnp.arctan(s[..., 0] / (s[..., 1] + 1e-6)) for s in (sides(a), sides(b)))
    shape = (2 / jnp.pi * (first - second)) ** 2
    return plain - distance - shape * jax.lax.stop_gradient(shape / (1 - plain + shape + 1e-6))


def suppress(
    boxes: jax.Array, scores: jax.Array, classes: jax.Array, threshold: float, count: int
) -> tuple[jax.Array, jax.Array]:
    """Greedy non-maximum suppression within each class, for one image.

    Args:
        boxes: `[K, 4]` corners.
        scores: `[K]`, none of them negative.
        classes: `[K]` integers.
        threshold: A box goes if its IoU with a better survivor of its class is above this.
        count: How many survivors to return.

    Returns:
        The survivors' indices and their scores, each `[count]`, best first. Spare places score 0.
    """

    def pick(left: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        best = left.argmax()
        covered = (iou(boxes[best], boxes) > threshold) & (classes == classes[best])
        return jnp.where(covered, 0, left).at[best].set(0), (best, left[best])

    return jax.lax.scan(pick, scores, length=count)[1]
