"""AutoAugment on the device.

Under vmap a switch would run all fourteen operations. Each is instead described by numbers for
one warp, one lookup table and one blend. On an accelerator every image goes through all three; a
CPU takes the images in turn, and skips the parts that would change nothing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gbgm_jax.augment import colour
from gbgm_jax.augment.geometry import rotation_matrix, warp
from gbgm_jax.augment.policies import POLICIES
from gbgm_jax.errors import require_choice
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.checks import in_colour
from gbgm_jax.target import current_target

_ADAPTIVE = ("autocontrast", "equalize")
_BLENDS = ("brightness", "contrast", "color", "sharpness")


class Operation(NamedTuple):
    """One of AutoAugment's operations, as the numbers that `perform` needs.

    Attributes:
        matrix: The 2x3 matrix for `warp`.
        table: What each of the 256 levels becomes.
        adaptive: 0 uses `table`. 1 is autocontrast and 2 is equalize, which make their own tables.
        blend: The image is blended with black (0), its mean (1), its grey (2) or its blur (3).
        factor: The image's weight in that blend; 1 changes nothing.
    """

    matrix: jax.Array
    table: jax.Array
    adaptive: jax.Array
    blend: jax.Array
    factor: jax.Array


def describe(name: str, level: int, sign: int, height: int, width: int) -> Operation:
    """The `Operation` of a name, for images of this `height` and `width`.

    `level` is its strength from 0 to 9, and `sign` its direction, -1 or 1. A name that is not one
    of AutoAugment's gives the identity.
    """
    amount = sign * level / 9
    reach = amount * 150 / 331
    with jax.ensure_compile_time_eval():
        rotation = rotation_matrix(30 * amount)
    matrices: dict[str, object] = {
        "rotate": rotation,
        "shear_x": [[1, 0.3 * amount, 0.15 * amount * height], [0, 1, 0]],
        "shear_y": [[1, 0, 0], [0.3 * amount, 1, 0.15 * amount * width]],
        "translate_x": [[1, 0, int(reach * width)], [0, 1, 0]],
        "translate_y": [[1, 0, 0], [0, 1, int(reach * height)]],
    }
    levels = np.arange(256)
    dropped_bits = round(4 * level / 9)
    tables = {
        "invert": 255 - levels,
        "posterize": levels >> dropped_bits << dropped_bits,
        "solarize": np.where(levels < 255 * (9 - level) / 9, levels, 255 - levels),
    }
    fields = (
        np.asarray(matrices.get(name, np.eye(2, 3)), np.float32),
        tables.get(name, levels),
        _ADAPTIVE.index(name) + 1 if name in _ADAPTIVE else 0,
        _BLENDS.index(name) if name in _BLENDS else 0,
        1 + 0.9 * amount if name in _BLENDS else 1.0,
    )
    return Operation._make(fields)


def perform(
    image: jax.Array, operation: Operation, fill: ArrayLike, geometry_only: bool = False
) -> jax.Array:
    """Returns one uint8 `[H, W, C]` image after an operation. What a warp uncovers gets `fill`.

    With `geometry_only`, only the warp is applied, and the array may have any dtype.
    """

    def through_table(image: jax.Array) -> jax.Array:
        forms = [
            lambda: jnp.broadcast_to(operation.table, (image.shape[-1], 256)),
            lambda: colour.autocontrast_tables(colour.histograms(image)),
            lambda: colour.equalize_tables(colour.histograms(image)),
        ]
        return colour.look_up(image, jax.lax.switch(operation.adaptive, forms))

    def blended(image: jax.Array) -> jax.Array:
        bases = (lambda _: 0.0, colour.mean_grey, colour.grey, colour.smooth)
        blends = [lambda x, base=base: colour.blend(base(x), x, operation.factor) for base in bases]
        return jax.lax.switch(operation.blend, blends, image)

    moves = (operation.matrix != jnp.eye(2, 3)).any()
    image = jax.lax.cond(moves, lambda x: warp(x, operation.matrix, fill), lambda x: x, image)
    if geometry_only:
        return image
    has_table = (operation.adaptive > 0) | (operation.table != jnp.arange(256)).any()
    image = jax.lax.cond(has_table, through_table, lambda x: x, image)
    return jax.lax.cond(operation.factor != 1, blended, lambda x: x, image)


@functools.lru_cache
def _compile_policy(policy: str, height: int, width: int) -> Operation:
    """Operations stacked as `[sub-policy, step, variant]`: skipped, negative or positive."""
    operations = [
        describe(name if sign else "identity", level, sign, height, width)
        for steps in POLICIES[policy]
        for name, _, level in steps
        for sign in (0, -1, 1)
    ]
    columns = (np.stack(column) for column in zip(*operations, strict=True))
    return Operation._make(column.reshape(-1, 2, 3, *column.shape[1:]) for column in columns)


def draw_operations(key: jax.Array, policy: str, height: int, width: int) -> list[Operation]:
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
    run: Callable = functools.partial(perform, fill=np.asarray(fill), geometry_only=geometry_only)
    if current_target().is_cpu:
        run = jax.custom_batching.sequential_vmap(run)
    image = images if geometry_only else colour.to_bytes(images)
    for operation in draw_operations(key, policy, *images.shape[:2]):
        image = run(image, operation)
    return image if geometry_only else colour.from_bytes(image, images.dtype)
