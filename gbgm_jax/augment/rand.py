"""RandAugment and TrivialAugment, which draw their operations and need no searched policy."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from gbgm_jax.augment.operations import BLENDS, Operation, describe, perform_all
from gbgm_jax.errors import require, require_fraction, require_positive
from gbgm_jax.masks.batching import per_image
from gbgm_jax.masks.checks import in_colour

_STRONGEST = 10  # RandAugment's magnitude.
_TRIVIAL_LEVELS = 31
Amounts = Mapping[str, jax.Array | float]  # For each operation, as `describe` takes it.


def rand_amounts(strength: jax.Array, sign: jax.Array, height: int, width: int) -> Amounts:
    """timm's 15 increasing operations at a `strength` from 0 to 1, in the direction `sign`."""
    signed = sign * strength
    return {
        **dict.fromkeys(("autocontrast", "equalize", "invert"), 0.0),
        **dict.fromkeys(BLENDS, 1 + 0.9 * signed),
        **dict.fromkeys(("shear_x", "shear_y"), 0.3 * signed),
        "rotate": 30 * signed,
        "translate_x": 0.45 * signed * width,
        "translate_y": 0.45 * signed * height,
        "posterize": 4 + jnp.floor(4 * strength),
        "solarize": 256 - jnp.floor(256 * strength),
        "solarize_add": jnp.floor(110 * strength),
    }


def trivial_amounts(level: jax.Array, sign: jax.Array) -> Amounts:
    """TrivialAugment's 14 wide operations at a `level` from 0 to 30, in the direction `sign`."""
    last = _TRIVIAL_LEVELS - 1
    signed = sign * level / last
    return {
        **dict.fromkeys(("identity", "autocontrast", "equalize"), 0.0),
        **dict.fromkeys(BLENDS, 1 + 0.99 * signed),
        **dict.fromkeys(("shear_x", "shear_y"), 0.99 * signed),
        **dict.fromkeys(("translate_x", "translate_y"), sign * (32 * level // last)),
        "rotate": 135 * signed,
        "posterize": jnp.round(6 * level / last),
        "solarize": 255 * (last - level) / last,
    }


def _one_of(amounts: Amounts, draw: jax.Array, used: jax.Array, size: tuple[int, int]) -> Operation:
    """The operation that a uniform `draw` picks, or the identity unless it is `used`."""
    every = [describe(name, amount, *size) for name, amount in amounts.items()]
    every.append(describe("identity", 0.0, *size))
    choice = jnp.where(used, (draw * len(amounts)).astype(jnp.int32), len(amounts))
    return Operation._make(jnp.stack(column)[choice] for column in zip(*every, strict=True))


def draw_rand(
    key: jax.Array,
    height: int,
    width: int,
    *,
    count: int = 2,
    magnitude: float = 9.0,
    deviation: float = 0.5,
    chance: float = 0.5,
) -> list[Operation]:
    """The operations that `randaugment`, with the same `key` and options, gives one image."""
    require_positive("count", count)
    require(0 <= magnitude <= _STRONGEST, f"magnitude must be from 0 to 10, not {magnitude}")
    require(deviation >= 0, f"deviation must not be negative, not {deviation}")
    require_fraction("chance", chance)
    operations = []
    for pick, use, side, spread in jax.random.uniform(key, (count, 4), minval=1e-7):
        noise = deviation * jax.scipy.special.ndtri(spread)
        strength = jnp.clip((magnitude + noise) / _STRONGEST, 0, 1)
        amounts = rand_amounts(strength, jnp.where(side < 0.5, -1, 1), height, width)
        operations.append(_one_of(amounts, pick, use < chance, (height, width)))
    return operations


def draw_trivial(key: jax.Array, height: int, width: int) -> list[Operation]:
    """The one operation that `trivialaugment`, with the same `key`, gives one image."""
    pick, side, strength = jax.random.uniform(key, (3,))
    level = (strength * _TRIVIAL_LEVELS).astype(jnp.int32)
    amounts = trivial_amounts(level, jnp.where(side < 0.5, -1, 1))
    return [_one_of(amounts, pick, jnp.array(True), (height, width))]


@in_colour
@per_image
def randaugment(
    key: jax.Array,
    images: jax.Array,
    *,
    count: int = 2,
    magnitude: float = 9.0,
    deviation: float = 0.5,
    chance: float = 0.5,
    fill: int | tuple[int, ...] = 128,
    geometry_only: bool = False,
) -> jax.Array:
    """RandAugment (arXiv 1909.13719). The defaults are timm's `rand-m9-mstd0.5-inc1`.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8, or float from 0 to 1.
        count: How many of the 15 operations are drawn, one after the other; above 0. Default: 2.
        magnitude: Their mean strength, from 0 to 10. Default: 9.
        deviation: The standard deviation of each one's strength; 0 or more. Default: 0.5.
        chance: The probability that each is applied, from 0 to 1. Default: 0.5.
        fill: For the pixels that a warp uncovers, as in `autoaugment`.
        geometry_only: Apply only the warps, as in `autoaugment`.

    Returns:
        Images of the same shape and dtype. Floats come back in steps of 1/255.
    """
    height, width = images.shape[:2]
    operations = draw_rand(
        key, height, width, count=count, magnitude=magnitude, deviation=deviation, chance=chance
    )
    return perform_all(images, operations, fill, geometry_only)


@in_colour
@per_image
def trivialaugment(
    key: jax.Array,
    images: jax.Array,
    *,
    fill: int | tuple[int, ...] = 128,
    geometry_only: bool = False,
) -> jax.Array:
    """TrivialAugment (arXiv 2103.10158), wide: one of 14 operations, at a uniform strength.

    Args:
        key: The random key. Each image gets its own draw from it.
        images: `[..., H, W, C]`, uint8, or float from 0 to 1.
        fill: For the pixels that a warp uncovers, as in `autoaugment`.
        geometry_only: Apply only the warps, as in `autoaugment`.

    Returns:
        Images of the same shape and dtype. Floats come back in steps of 1/255.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import augment
        >>> images = jnp.zeros((4, 32, 32, 3), jnp.uint8)
        >>> augment.trivialaugment(jax.random.key(0), images).shape
        (4, 32, 32, 3)
    """
    return perform_all(images, draw_trivial(key, *images.shape[:2]), fill, geometry_only)
