"""What scanners and editors do to a page, as ADCD-Net's authors imitate it in training."""

import numpy as np
from PIL import Image, ImageFilter

_LEVELS = np.linspace(0, 1, 256)


def _downscaled(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    side = max(1, round(image.width * rng.uniform(0.5, 0.99)))
    small = image.resize((side, side), Image.Resampling.NEAREST)
    return small.resize(image.size, Image.Resampling.NEAREST)


def _blurred(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0.5, 0.9)))


def _noisy(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(image)
    noise = rng.normal(0, rng.uniform(3, 7), (*pixels.shape[:2], 1))
    return Image.fromarray(np.rint(pixels + noise).clip(0, 255).astype(np.uint8))


def _in_another_tone(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Brightness and contrast, a gamma, a bent curve, or more sharpness."""
    curves = [
        _LEVELS * rng.uniform(0.8, 1.2) + rng.uniform(-0.2, 0.2),
        _LEVELS ** rng.uniform(0.8, 1.2),
        _LEVELS + rng.normal(0, 0.04) * np.sin(2 * np.pi * _LEVELS),
    ]
    choice = rng.integers(len(curves) + 1)
    if choice == len(curves):
        return image.filter(ImageFilter.UnsharpMask(1, int(rng.integers(50, 150)), 0))
    table = np.rint(255 * curves[choice].clip(0, 1)).astype(int).tolist()
    return image.point(table * len(image.getbands()))


def distorted(pixels: np.ndarray, aligned: bool, rng: np.random.Generator) -> np.ndarray:
    """A square uint8 crop after one change. One that is `aligned` is never blurred or noisy."""
    changes = (_downscaled, _in_another_tone, _in_another_tone)
    if not aligned:
        changes = (_blurred, _noisy, _in_another_tone)
    return np.asarray(changes[rng.integers(len(changes))](Image.fromarray(pixels), rng))
