"""What the training step does to one image: augment it, draw its mask, and fill the holes."""

import dataclasses
import inspect
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gbgm_jax import masks
from gbgm_jax.augment import geometry
from gbgm_jax.augment.auto import autoaugment, draw_operations
from gbgm_jax.augment.colour import color_jitter
from gbgm_jax.errors import require

FILLS = ("mean", "black", "noise")


def takes_valid(mask: Callable[..., jax.Array]) -> bool:
    """Whether a mask function wants to be told which pixels are padding."""
    return "valid" in inspect.signature(mask).parameters


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Crop, flip, rotation, AutoAugment and colour jitter, in that order. The defaults do nothing.

    Attributes:
        padding: The largest shift of `random_crop`, in pixels.
        padding_mode: `reflect` or `zeros`.
        flip: Whether to mirror half of the images.
        rotation: The largest turn either way, in degrees.
        policy: An AutoAugment policy, or `none`.
        jitter: The strength of `color_jitter`, from 0 to 1.
        fill: The colour of what a turn or a warp uncovers: one level from 0 to 255, or one for each
            channel.
    """

    padding: int = 0
    padding_mode: str = "reflect"
    flip: bool = False
    rotation: float = 0.0
    policy: str = "none"
    jitter: float = 0.0
    fill: tuple[int, ...] = (128,)

    def __call__(self, key: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """Augments one uint8 `[H, W, C]` image.

        Returns:
            The image, and `[H, W]` that is False on padding and fill. It is None if these options
            can make neither.
        """
        valid = None
        pads_with_zeros = self.padding and self.padding_mode == "zeros"
        if pads_with_zeros or self.rotation or self.policy != "none":
            valid = self.follow(key, jnp.ones((*image.shape[:2], 1), jnp.uint8))[..., 0] > 0
        image = self._move(key, image, self.fill, geometry_only=False)
        if self.jitter:
            image = color_jitter(self._keys(key)[4], image, strength=self.jitter)
        return image, valid

    def follow(self, key: jax.Array, maps: jax.Array) -> jax.Array:
        """Moves uint8 `[H, W, C]` as the same key moves an image, with zeros for the fill."""
        return self._move(key, maps, (0,), geometry_only=True)

    def matrices(self, key: jax.Array, height: int, width: int) -> list[jax.Array]:
        """The `warp` matrices, in order, by which this key moves an image of this size.

        Boxes follow the image through them, with `move_boxes`.
        """
        crop, flip, rotation, policy, _ = self._keys(key)
        still, steps = jnp.eye(2, 3), []
        if self.padding:
            shift = geometry.crop_corner(crop, self.padding)[::-1] - self.padding
            steps.append(still.at[:, 2].set(shift))
        if self.flip:
            steps.append(still.at[0, 0].set(jnp.where(geometry.flips(flip), -1, 1)))
        if self.rotation:
            steps.append(geometry.random_rotation_matrix(rotation, self.rotation))
        if self.policy != "none":
            steps += [step.matrix for step in draw_operations(policy, self.policy, height, width)]
        return steps

    @staticmethod
    def _keys(key: jax.Array) -> jax.Array:
        """One for each step, used or not, so that turning one on leaves the others' draws alone."""
        return jax.random.split(key, 5)

    def _move(
        self, key: jax.Array, array: jax.Array, fill: tuple[int, ...], geometry_only: bool
    ) -> jax.Array:
        crop, flip, rotation, policy, _ = self._keys(key)
        if self.padding:
            array = geometry.random_crop(crop, array, padding=self.padding, mode=self.padding_mode)
        if self.flip:
            array = geometry.random_flip(flip, array)
        if self.rotation:
            array = geometry.random_rotation(rotation, array, max_angle=self.rotation, fill=fill)
        if self.policy != "none":
            array = autoaugment(
                policy, array, policy=self.policy, fill=fill, geometry_only=geometry_only
            )
        return array


@dataclasses.dataclass(frozen=True)
class Masking:
    """A mask, and how often it is used.

    Attributes:
        function: Takes a key, one image and, if it has that parameter, `valid`. Returns `keep`.
        prob: The chance that an image is masked, from 0 to 1.
        ramp: The share of training over which that chance rises from 0. With 0 it is constant.
    """

    function: Callable[..., jax.Array]
    prob: float = 1.0
    ramp: float = 0.0

    def __call__(
        self, key: jax.Array, image: jax.Array, valid: jax.Array | None, progress: ArrayLike = 1.0
    ) -> jax.Array:
        """Draws `keep`, as boolean `[H, W]`, for one `[H, W, C]` image.

        `valid` is as `Augmentation` returns it. `progress` is the share of training that is done.
        """
        chance_key, mask_key = jax.random.split(key)
        options = {"valid": valid} if takes_valid(self.function) else {}
        keep = self.function(mask_key, image, **options)
        require(
            getattr(keep, "dtype", None) == jnp.bool_ and keep.shape == image.shape[:2],
            f"a mask function must return booleans of shape {image.shape[:2]} for this image",
        )
        chance = self.prob * (jnp.minimum(progress / self.ramp, 1) if self.ramp else 1)
        return keep | (jax.random.uniform(chance_key) >= chance)


@dataclasses.dataclass(frozen=True)
class Reusing:
    """MaskAnyNet's mask, and how often it is used.

    Attributes:
        function: Takes a key and one image, and returns `keep` and the reuse image.
        prob: The chance that an image is masked, from 0 to 1.
    """

    function: Callable[..., tuple[jax.Array, jax.Array]]
    prob: float

    def __call__(self, key: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Draws one image's `keep` and reuse image. An unmasked image is its own reuse image."""
        chance_key, mask_key = jax.random.split(key)
        keep, reused = self.function(mask_key, image)
        require(
            (keep.dtype, keep.shape, reused.shape) == (jnp.bool_, image.shape[:2], image.shape),
            f"a reuse function must return a boolean mask and an image of shape {image.shape}",
        )
        clean = jax.random.uniform(chance_key) >= self.prob
        return keep | clean, jnp.where(clean, image, reused)


@dataclasses.dataclass(frozen=True)
class Normalisation:
    """Converts between uint8 pixels and the network's inputs.

    Attributes:
        mean: Each channel's mean, on a scale of 0 to 1.
        std: Each channel's standard deviation, on the same scale.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: ArrayLike) -> jax.Array:
        """Turns `[..., C]` pixels from 0 to 255 into float32 inputs."""
        return (jnp.asarray(images, jnp.float32) / 255 - jnp.array(self.mean)) / jnp.array(self.std)

    def undo(self, inputs: jax.Array) -> jax.Array:
        """Turns `[..., C]` inputs back into the nearest uint8 pixels."""
        pixels = 255 * (inputs * jnp.array(self.std) + jnp.array(self.mean))
        return jnp.clip(jnp.round(pixels), 0, 255).astype(jnp.uint8)

    def masked(self, key: jax.Array, image: ArrayLike, keep: jax.Array, fill: str) -> jax.Array:
        """Normalises a uint8 image, and fills the pixels at which `keep` is False.

        `fill` is `mean`, `black`, or `noise`, which `key` draws from a standard normal.
        """
        if fill == "black":
            return self(masks.apply(image, keep))
        noise = jax.random.normal(key, jnp.shape(image)) if fill == "noise" else 0
        return masks.apply(self(image), keep, noise)
