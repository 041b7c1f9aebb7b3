"""What the training step does to one image: augment it, draw its mask, and fill the holes."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gbgm_jax import masks
from gbgm_jax.augment import geometry
from gbgm_jax.augment.auto import autoaugment, draw_auto
from gbgm_jax.augment.colour import color_jitter, hue_jitter, to_bytes
from gbgm_jax.augment.mixing import Mixed, MixFunction, either
from gbgm_jax.augment.operations import Operation
from gbgm_jax.augment.policies import POLICIES
from gbgm_jax.augment.rand import draw_rand, draw_trivial, randaugment, trivialaugment
from gbgm_jax.errors import require
from gbgm_jax.options import Values

ANOTHER_IMAGE = "image"
_OWN_DRAW = 1 << 30  # Far from the numbers that a function itself would fold into its key.
FILLS = ("mean", "black", "noise", ANOTHER_IMAGE)
# For each value of `augment.policy`: its function, and the one that draws its operations.
POLICY_FUNCTIONS: dict[str, tuple[Callable[..., jax.Array], Callable[..., list[Operation]]]] = {
    **{n: (partial(autoaugment, policy=n), partial(draw_auto, policy=n)) for n in POLICIES},
    "randaugment": (randaugment, draw_rand),
    "trivialaugment": (trivialaugment, draw_trivial),
}


def is_mixing(function: Callable[..., object]) -> bool:
    """Whether a user's `function` mixes, which it does if it has a parameter called `labels`."""
    return "labels" in inspect.signature(function).parameters


def takes_valid(mask: Callable[..., jax.Array]) -> bool:
    """Whether a mask function wants to be told which pixels are padding."""
    return "valid" in inspect.signature(mask).parameters


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Crop, flip, rotation, a policy and colour jitter, in that order. The defaults do nothing.

    Attributes:
        padding: The largest shift of `random_crop`, in pixels.
        padding_mode: `reflect` or `zeros`.
        flip: Whether to mirror half of the images.
        rotation: The largest turn either way, in degrees.
        policy: One of `POLICY_FUNCTIONS`, or `none`.
        jitter: The strength of `color_jitter`, from 0 to 1.
        hue: The strength of `hue_jitter`, from 0 to 1.
        fill: The colour of what a turn or a warp uncovers: one level from 0 to 255, or one for each
            channel.
        policy_options: Further arguments of the policy's function.
    """

    padding: int = 0
    padding_mode: str = "reflect"
    flip: bool = False
    rotation: float = 0.0
    policy: str = "none"
    jitter: float = 0.0
    hue: float = 0.0
    fill: tuple[int, ...] = (128,)
    policy_options: Values = dataclasses.field(default_factory=dict)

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
        if valid is not None:  # Or XLA works the warp out again for each reader of its result.
            image, valid = jax.lax.optimization_barrier((image, valid))
        if self.jitter:
            image = color_jitter(self._keys(key)[4], image, strength=self.jitter)
        if self.hue:
            hue_key = jax.random.fold_in(self._keys(key)[4], _OWN_DRAW)
            image = hue_jitter(hue_key, image, strength=self.hue)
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
            _, draw = POLICY_FUNCTIONS[self.policy]
            steps += [step.matrix for step in draw(policy, height, width, **self.policy_options)]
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
            function, _ = POLICY_FUNCTIONS[self.policy]
            array = function(
                policy, array, fill=fill, geometry_only=geometry_only, **self.policy_options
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
        if self.prob == 1 and not self.ramp:  # A draw is slow to compile.
            return keep
        chance = self.prob * (jnp.minimum(progress / self.ramp, 1) if self.ramp else 1)
        return keep | (jax.random.uniform(chance_key) >= chance)


@dataclasses.dataclass(frozen=True)
class Mixing:
    """A mixing function, and how often it is used.

    Attributes:
        function: Takes a key, a batch of images and their labels as shares. Returns the two, mixed.
        prob: The chance that an example takes its result, from 0 to 1.
    """

    function: MixFunction
    prob: float = 1.0

    def __call__(self, key: jax.Array, images: jax.Array, labels: jax.Array) -> Mixed:
        """Mixes uint8 `[N, H, W, C]` images, and their `[N, classes]` labels."""
        result = self.function(key, images, labels)
        shapes = [getattr(part, "shape", None) for part in result] if type(result) is tuple else []
        require(
            shapes == [images.shape, labels.shape],
            f"a mixing function must return images of shape {images.shape} and labels of shape "
            f"{labels.shape}",
        )
        pixels = result[0] if result[0].dtype == jnp.uint8 else jnp.round(result[0]).clip(0, 255)
        mixed = pixels.astype(jnp.uint8), result[1].astype(jnp.float32)
        if self.prob == 1:
            return mixed
        return either(jax.random.fold_in(key, _OWN_DRAW), self.prob, mixed, (images, labels))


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
        return to_bytes(inputs * jnp.array(self.std) + jnp.array(self.mean))

    def masked(self, key: jax.Array, image: ArrayLike, keep: jax.Array, fill: str) -> jax.Array:
        """Normalises a uint8 image, and fills the pixels at which `keep` is False.

        `fill` is `mean`, `black`, or `noise`, which `key` draws from a standard normal. Any
        other gives the mean.
        """
        if fill == "black":
            return self(masks.apply(image, keep))
        noise = jax.random.normal(key, jnp.shape(image)) if fill == "noise" else 0
        return masks.apply(self(image), keep, noise)
