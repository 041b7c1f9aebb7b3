"""The config's `augment`, `mix` and `mask` sections."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from gbgm_jax import masks
from gbgm_jax.augment.mixing import MIXES
from gbgm_jax.augment.pipeline import FILLS, POLICY_FUNCTIONS
from gbgm_jax.augment.rand import draw_rand
from gbgm_jax.errors import require_choice, require_fraction
from gbgm_jax.options import (
    Key,
    Options,
    Use,
    Value,
    Values,
    found_by,
    is_in,
    is_not,
    is_users,
    keys_of,
    one_of,
    option,
)

GBGM_AND_RELATIVES = ("gbgm", "random_blocks", "gbgm_stochastic")

_PADDED = {"augment.crop": is_in("pad")}
_MASKED = {"mask.name": is_not("none")}

# How often each mask is used, and over what part of training that rises from zero.
_USUAL_PROBS = {
    "gbgm": 0.5,
    "gbgm_stochastic": 0.5,
    "random_blocks": 0.5,
    "random_erasing": 0.5,
    "gridmask": 0.8,
}
_USUAL_RAMPS = {"gridmask": 0.8}


def _below(name: str, values: Values) -> dict[str, Value]:
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}


def _keys_of_the_policies() -> dict[str, Key]:
    return keys_of(draw_rand, {"augment.policy": is_in("randaugment")}, prefix="randaugment.")


@dataclasses.dataclass(frozen=True)
class AugmentOptions(Options):
    """What happens to a training image before it is masked."""

    crop: str = option("pad", one_of("pad", "resized", "scaled", "none"))
    """`pad`, `resized` or `none`. Segmentation and detection have `scaled` in place of `resized`,
    and tampering has `scaled` or `none`."""
    padding: int = option(4, when=_PADDED)
    """The pixels that `pad` adds on each side, before it crops."""
    padding_mode: str = option("reflect", one_of("reflect", "zeros"), when=_PADDED)
    """What it pads with: `reflect` or `zeros`."""
    scale: tuple[float, float] = option(
        (0.08, 1.0), when={"augment.crop": is_in("resized", "scaled")}
    )
    """For `resized`, the range of the crop's share of the area. For `scaled`, of a factor on the
    size."""
    flip: bool = True
    """Mirror half of the images."""
    alternate_flips: bool = option(False, use=Use.BY_TASK, when={"augment.flip": is_in(True)})
    """For classification: mirror each image in every second epoch, and not at random. A short run
    then sees both sides of every image."""
    rotation: float = 0.0
    """The largest turn, in degrees."""
    jitter: float = option(0.0, require_fraction)
    """The strength of colour jitter, from 0 to 1."""
    hue: float = option(0.0, require_fraction)
    """The largest turn of the hues, as a share of the circle."""
    policy: str = option("none", one_of("none", *POLICY_FUNCTIONS))
    """`randaugment`, `trivialaugment`, or AutoAugment's `cifar10` or `imagenet`."""
    by_policy: Values = found_by(_keys_of_the_policies)
    """The arguments of [RandAugment](augmentations.md#policies), such as
    `augment.randaugment.magnitude`."""

    @property
    def policy_arguments(self) -> Values:
        """The keyword arguments for the function of the chosen `policy`."""
        return _below(self.policy, self.by_policy)

    def scale_for(self, crop: str) -> tuple[float, float] | None:
        """`scale`, if this kind of `crop` is the chosen one."""
        return self.scale if self.crop == crop else None


def _check_mix_name(key: str, name: str) -> None:
    if not is_users(name):
        hint = "to mix through a mask, set mask.fill=image" if name in masks.MASKS else ""
        require_choice(key, name, ["none", *MIXES], hint)


def _keys_of_each(functions: Mapping[str, Callable[..., Any]], chosen_by: str) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for name, function in functions.items():
        keys |= keys_of(function, {chosen_by: is_in(name)}, prefix=f"{name}.")
    return keys


@dataclasses.dataclass(frozen=True)
class MixOptions(Options):
    """How training images, and their labels, are mixed with others."""

    name: str = option("none", _check_mix_name, use=Use.BY_TASK)
    """For classification: `none`, a [mixing method](augmentations.md#mixing), or
    `module:function`."""
    prob: float | None = option(None, require_fraction, when={"mix.name": is_not("none")})
    """The chance that an image is mixed; by default 0.5 for SaliencyMix, and otherwise 1."""
    options: dict[str, Value] | None = option(None, when={"mix.name": is_users})
    """The keyword arguments of your own function, as in `mix.options.alpha=0.4`."""
    by_mix: Values = found_by(lambda: _keys_of_each(MIXES, "mix.name"))
    """The arguments of each method's function, such as `mix.cutmix.alpha`."""

    def arguments(self, mix: str) -> Values:
        """The keyword arguments for the function of the built-in `mix`."""
        return _below(mix, self.by_mix) | ({} if self.prob is None else {"prob": self.prob})


def check_mask_name(key: str, name: str) -> None:
    """Refuses a `name` that is neither `none`, a built-in mask nor `module:function`."""
    if not is_users(name):
        require_choice("mask", name, ["none", *masks.MASKS])


@dataclasses.dataclass(frozen=True)
class MaskOptions(Options):
    """Which mask hides parts of the training images."""

    name: str = option("gbgm", check_mask_name)
    """`none`, a [mask](masks.md), or `module:function`."""
    prob: float | None = option(None, require_fraction, when=_MASKED)
    """The chance that an image is masked; by default its usual one, or GBGM's for your own."""
    ramp: float | None = option(None, require_fraction, when=_MASKED)
    """The part of training over which that chance rises from zero; by default the mask's own."""
    fill: str = option(
        "mean", one_of(*FILLS), when=_MASKED, or_when={"model.maskanynet.enabled": is_in(True)}
    )
    """What the holes show: `mean`, `black`, `noise`, or for classification another `image`, whose
    label then gets their share."""
    options: dict[str, Value] | None = option(None, when={"mask.name": is_users})
    """The keyword arguments of your own mask, as in `mask.options.ratio=0.2`."""
    by_mask: Values = found_by(lambda: _keys_of_each(masks.MASKS, "mask.name"))
    """The arguments of each [mask's function](masks.md), such as `mask.gbgm.ratio`."""

    def arguments(self, mask: str) -> Values:
        """The keyword arguments for the function of the built-in `mask`."""
        return _below(mask, self.by_mask)

    def schedule(self) -> tuple[float, float]:
        """`prob` and `ramp`, with the mask's usual values for those that are not set."""
        usual = _USUAL_PROBS.get("gbgm" if is_users(self.name) else self.name, 1.0)
        prob = usual if self.prob is None else self.prob
        ramp = _USUAL_RAMPS.get(self.name, 0.0) if self.ramp is None else self.ramp
        return prob, ramp
