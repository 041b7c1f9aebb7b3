"""AutoAugment, with the policies that its search found."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.augment.operations import BLENDS, Operation, describe, perform_all
from gbgm_jax.augment.policies import POLICIES
from gbgm_jax.errors import require_choice
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.checks import in_colour


def at_level(name: str, level: int, sign: int, height: int, width: int) -> Operation:
    """A policy's operation at a `level` from 0 to 9, in the direction `sign`, which is -1 or 1."""
    signed = sign * level / 9
    reach = signed * 150 / 331
    amounts = {
        **dict.fromkeys(BLENDS, 1 + 0.9 * signed),
        **dict.fromkeys(("shear_x", "shear_y"), 0.3 * signed),
        "rotate": 30 * signed,
        "translate_x": int(reach * width),
        "translate_y": int(reach * height),
        "posterize": round(4 * level / 9),
        "solarize": 255 * (9 - level) / 9,
    }
    return describe(name, amounts.get(name, 0), height, width)


@functools.lru_cache
def _compile_policy(policy: str, height: int, width: int) -> Operation:
    """Operations stacked as `[sub-policy, step, variant]`: skipped, negative or positive."""
    operations = [
        at_level(name if sign else "identity", level, sign, height, width)
        for steps in POLICIES[policy]
        for name, _, level in steps
        for sign in (0, -1, 1)
    ]
    columns = (np.stack(column) for column in zip(*operations, strict=True))
    return Operation._make(column.reshape(-1, 2, 3, *column.shape[1:]) for column in columns)


def draw_auto(key: jax.Array, height: int, width: int, *, policy: str) -> list[Operation]:
    """Draws a sub-policy of `policy`, and returns its two steps for an image of this size.

    A step that its probability skips is the identity.
    """
    require_choice("policy", policy, POLICIES)
    operations = jax.tree.map(jnp.asarray, _compile_policy(policy, height, width))
    chances = jnp.array([[chance for _, chance, _ in steps] for steps in POLICIES[policy]])
    choice_key, step_key = jax.random.split(key)
    choice = jax.random.randint(choice_key, (), 0, len(chances))
    runs, signs = jax.random.uniform(step_key, (2, 2))
    variants = jnp.where(runs < chances[choice], 1 + (signs < 0.5), 0)
    return [Operation._make(a[choice, i, variants[i]] for a in operations) for i in range(2)]


@in_colour
@per_image
def autoaugment(
    key: jax.Array,
    images: jax.Array,
    *,
    policy: str = "cifar10",
    fill: int | tuple[int, ...] = 128,
    geometry_only: bool = False,
) -> jax.Array:
    """Applies a random sub-policy of AutoAugment, which is two operations, to each image.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8, or float from 0 to 1.
        policy: `cifar10` (the default) or `imagenet`.
        fill: For the pixels that a warp uncovers: one value, or one for each channel. It runs from
            0 to 255 even for float images. Default: 128.
        geometry_only: Apply only the warps, so that the same key moves a label map with its image.
            `fill` is then a label. It is off by default.

    Returns:
        Images of the same shape and dtype. Floats come back in steps of 1/255.
    """
    operations = draw_auto(key, *images.shape[:2], policy=policy)
    return perform_all(images, operations, fill, geometry_only)
