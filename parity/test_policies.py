"""RandAugment's operations against timm's, and TrivialAugment's against torchvision's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from timm.data import auto_augment
from torchvision.transforms import InterpolationMode, v2

from gbgm_jax.augment import operations, rand

HEIGHT, WIDTH, GREY = 48, 64, (128, 128, 128)
PIXELS = np.random.default_rng(0).integers(30, 200, (HEIGHT, WIDTH, 3), np.uint8)
perform = jax.jit(operations.perform)


def ours_for(theirs):
    """As from `TranslateXRel` or `PosterizeIncreasing` to our name."""
    name = theirs.removesuffix("Increasing").removesuffix("Rel")
    return {"SolarizeAdd": "solarize_add"}.get(name) or (
        f"{name[:-1]}_{name[-1]}" if name[-1] in "XY" else name
    ).lower()


def differing(name, amounts, expected):
    """The share of pixels that differ by more than one level."""
    operation = operations.describe(name, amounts[name], HEIGHT, WIDTH)
    ours = np.asarray(perform(PIXELS, operation, 128), int)
    return (np.abs(ours - np.asarray(expected)) > 1).any(-1).mean()


def test_both_have_the_same_operations():
    one = jnp.array(1)
    timms = auto_augment._RAND_INCREASING_TRANSFORMS
    assert sorted(map(ours_for, timms)) == sorted(rand.rand_amounts(one, one, 1, 1))
    visions = v2.TrivialAugmentWide._AUGMENTATION_SPACE
    assert sorted(map(ours_for, visions)) == sorted(rand.trivial_amounts(one, one))


@pytest.mark.parametrize("theirs", auto_augment._RAND_INCREASING_TRANSFORMS)
@pytest.mark.parametrize("sign", [-1, 1])
def test_randaugments_operation(theirs, sign, monkeypatch):
    monkeypatch.setattr(auto_augment, "_randomly_negate", lambda value: sign * value)
    settings = {"interpolation": Image.Resampling.NEAREST, "img_mean": GREY}
    for magnitude in (0, 3.3, 9, 10):
        expected = auto_augment.AugmentOp(theirs, 1, magnitude, settings)(Image.fromarray(PIXELS))
        amounts = rand.rand_amounts(jnp.float32(magnitude / 10), jnp.array(sign), HEIGHT, WIDTH)
        # Pillow rounds coordinates in fixed point, so a few pixels come from a neighbour.
        assert differing(ours_for(theirs), amounts, expected) < 0.03, magnitude


@pytest.mark.parametrize("theirs", v2.TrivialAugmentWide._AUGMENTATION_SPACE)
@pytest.mark.parametrize("sign", [-1, 1])
def test_trivialaugments_operation(theirs, sign):
    transform = v2.TrivialAugmentWide(fill=GREY)
    magnitudes_for, is_signed = transform._AUGMENTATION_SPACE[theirs]
    magnitudes, name = magnitudes_for(31, HEIGHT, WIDTH), ours_for(theirs)
    for level in range(31):
        size = 0.0 if magnitudes is None else float(magnitudes[level])
        if name.startswith("translate"):
            size = round(size, 4)  # Its float32 makes 16 pixels 15.999999, which it truncates.
        expected = transform._apply_image_or_video_transform(
            Image.fromarray(PIXELS),
            theirs,
            sign * size if is_signed else size,
            InterpolationMode.NEAREST,
            transform._fill,
        )
        # Either direction is as likely, and torchvision counts a translation the other way.
        direction = -sign if name.startswith("translate") else sign
        amounts = rand.trivial_amounts(jnp.array(level), jnp.array(direction))
        assert differing(name, amounts, expected) < 0.03, level
