"""Occlusions and corruptions, under which a trained model's robustness is scored."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from gbgm_jax.augment.colour import to_bytes
from gbgm_jax.masks.baselines import outside

OCCLUSIONS = ("blocks", "box")
PERCENTS_HIDDEN = (20, 40, 60, 80)
_GREY = 0.5
_BLOCKS = 10  # Along a side, so that each block is 1% of the image.


def _blocks(key: jax.Array, image: jax.Array, percent: jax.Array) -> jax.Array:
    hidden = jax.random.permutation(key, _BLOCKS**2).reshape(_BLOCKS, _BLOCKS) < percent
    rows, cols = (jnp.arange(side) * _BLOCKS // side for side in image.shape[:2])
    return jnp.where(hidden[rows][:, cols, None], _GREY, image)


def _box(key: jax.Array, image: jax.Array, percent: jax.Array) -> jax.Array:
    """The box has the image's shape, and lies wholly inside it."""
    sides = jnp.array(image.shape[:2])
    height = jnp.maximum(jnp.round(sides[0] * jnp.sqrt(percent / 100)), 1)
    size = jnp.stack([height, jnp.round(sides.prod() * percent / 100 / height)]).astype(int)
    start = jax.random.randint(key, (2,), 0, sides - size + 1)
    return jnp.where(outside(image, start, size)[..., None], image, _GREY)


def _noise(key: jax.Array, image: jax.Array) -> jax.Array:
    return image + 0.08 * jax.random.normal(key, image.shape)


def _blur(key: jax.Array, image: jax.Array) -> jax.Array:
    def weights(side: int) -> jax.Array:
        distances = jnp.arange(side)[:, None] - jnp.arange(side)
        return jax.nn.softmax(-0.5 * (distances / (len(image) / 40)) ** 2)

    return jnp.einsum("ay,bx,yxc->abc", *map(weights, image.shape[:2]), image, precision="highest")


def _contrast(key: jax.Array, image: jax.Array) -> jax.Array:
    mean = image.mean((0, 1))
    return mean + 0.3 * (image - mean)


def _pixelate(key: jax.Array, image: jax.Array) -> jax.Array:
    height, width, channels = image.shape
    small = jax.image.resize(image, (-(-height // 2), -(-width // 2), channels), "linear")
    return jax.image.resize(small, image.shape, "nearest")


CORRUPTIONS = {"noise": _noise, "blur": _blur, "contrast": _contrast, "pixelate": _pixelate}
DEGRADATIONS = (
    *(f"{kind}_{percent}" for kind in OCCLUSIONS for percent in PERCENTS_HIDDEN),
    *CORRUPTIONS,
)


def degrade(keys: jax.Array, images: jax.Array, number: jax.Array | int) -> jax.Array:
    """Occludes or corrupts a batch. One compiled program serves every degradation.

    Args:
        keys: A random key for each image.
        images: uint8 `[N, H, W, C]`.
        number: The degradation's place in `DEGRADATIONS`. It may be traced.

    Returns:
        uint8 images of the same shape.
    """
    place, shares = jnp.asarray(number), len(PERCENTS_HIDDEN)
    percent = jnp.array(PERCENTS_HIDDEN)[place % shares]
    kinds: list[Callable[[jax.Array, jax.Array], jax.Array]] = [
        *(partial(hide, percent=percent) for hide in (_blocks, _box)),
        *CORRUPTIONS.values(),
    ]
    occlusions = len(OCCLUSIONS) * shares
    kind = jnp.where(place < occlusions, place // shares, place - occlusions + len(OCCLUSIONS))
    return to_bytes(jax.lax.switch(kind, list(map(jax.vmap, kinds)), keys, images / 255))
