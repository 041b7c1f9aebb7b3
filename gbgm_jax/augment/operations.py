"""The operations of AutoAugment, RandAugment and TrivialAugment, on the device.

Under vmap a switch would run every operation. Each is instead described by numbers for
one warp, one lookup table and one blend. On an accelerator every image goes through all three; a
CPU takes the images in turn, and skips the parts that would change nothing.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gbgm_jax.augment import colour
from gbgm_jax.augment.geometry import rotation_matrix, warp
from gbgm_jax.target import current_target

_ADAPTIVE = ("autocontrast", "equalize")
BLENDS = ("brightness", "contrast", "color", "sharpness")


class Operation(NamedTuple):
    """An operation, as the numbers that `perform` needs.

    Attributes:
        matrix: The 2x3 matrix for `warp`.
        table: What each of the 256 levels becomes.
        adaptive: 0 uses `table`. 1 is autocontrast and 2 is equalize, which make their own tables.
        blend: The image is blended with black (0), its mean (1), its grey (2) or its blur (3).
        factor: The image's weight in that blend; 1 changes nothing.
    """

    matrix: jax.Array
    table: jax.Array | np.ndarray
    adaptive: jax.Array
    blend: jax.Array
    factor: jax.Array


def describe(name: str, amount: Any, height: int, width: int) -> Operation:
    """The `Operation` of a `name`, for images of this `height` and `width`.

    `amount` is a number or a traced one: the degrees of `rotate`, the slope of a shear, the pixels
    of a translation, the bits that `posterize` drops, the level from which `solarize` inverts, what
    `solarize_add` adds to the dark half, or a blend's factor. An unknown name is the identity.
    """
    xp: Any = jnp if isinstance(amount, jax.Array) else np
    levels = np.arange(256)
    matrices = {  # A shear leaves the top left corner in its place, as Pillow's does.
        "rotate": lambda: rotation_matrix(amount),
        "shear_x": lambda: [[1, amount, amount * height / 2], [0, 1, 0]],
        "shear_y": lambda: [[1, 0, 0], [amount, 1, amount * width / 2]],
        "translate_x": lambda: [[1, 0, amount], [0, 1, 0]],
        "translate_y": lambda: [[1, 0, 0], [0, 1, amount]],
    }
    tables = {
        "invert": lambda: 255 - levels,
        "posterize": lambda: levels & (255 << xp.int32(amount)),
        "solarize": lambda: xp.where(levels < amount, levels, 255 - levels),
        "solarize_add": lambda: xp.where(levels < 128, levels + xp.int32(amount), levels),
    }
    with jax.ensure_compile_time_eval():
        matrix = matrices[name]() if name in matrices else np.eye(2, 3)
    return Operation(
        xp.asarray(matrix, np.float32),
        tables[name]() if name in tables else levels,
        xp.int32(_ADAPTIVE.index(name) + 1 if name in _ADAPTIVE else 0),
        xp.int32(BLENDS.index(name) if name in BLENDS else 0),
        xp.float32(amount if name in BLENDS else 1),
    )


def perform(
    image: jax.Array, operation: Operation, fill: ArrayLike, geometry_only: bool = False
) -> jax.Array:
    """Returns one uint8 `[H, W, C]` image after an operation. What a warp uncovers gets `fill`.

    With `geometry_only`, only the warp is applied, and the array may have any dtype.
    """

    def through_table(image: jax.Array) -> jax.Array:
        forms = [
            lambda: jnp.broadcast_to(operation.table, (image.shape[-1], 256)),
            lambda: colour.autocontrast_tables(image),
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


def perform_all(
    image: jax.Array,
    operations: Sequence[Operation],
    fill: int | tuple[int, ...],
    geometry_only: bool,
) -> jax.Array:
    """`perform` for each of `operations` in turn, on one image of uint8 or floats from 0 to 1."""
    run: Callable = functools.partial(perform, fill=np.asarray(fill), geometry_only=geometry_only)
    if current_target().is_cpu:
        run = jax.custom_batching.sequential_vmap(run)
    result = image if geometry_only else colour.to_bytes(image)
    for operation in operations:
        result = run(result, operation)
    return result if geometry_only else colour.from_bytes(result, image.dtype)
