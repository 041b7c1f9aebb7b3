"""One range of levels for all of a set's deep images."""

import io
from typing import NamedTuple

import numpy as np

from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.decode.images import band_values, deep_values
from gbgm_jax.data.loader import spread_over
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.parallel import with_progress
from gbgm_jax.data.sources import ArraySource, Encoded, Source, Subset, unwrapped
from gbgm_jax.errors import InputError, require
from gbgm_jax.extras import passing_over_bad_files

_MOST_IMAGES, _VALUES_PER_IMAGE = 500, 4096
_USUAL = (0.001, 0.999)  # Quantiles.
_FAR = 4  # A value this many times the usual span beyond it is a dead pixel, or marks no data.
_MOST_CHECKED = 16
_DARKEST_WHITE = 128
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)


class _Sample(NamedTuple):
    name: str
    values: np.ndarray | None  # None for an image of 8 bits.
    extremes: tuple[float, ...] = ()
    bands: np.ndarray | None = None  # `[pixels, C]`, with each band's extremes among them.


def _deep_values(source: Source, index: int, bands: int) -> np.ndarray | None:
    whole, place = source, index
    while isinstance(whole, Subset):
        place, whole = int(whole.indices[place]), whole.source
    if isinstance(whole, ArraySource):
        values = whole.images[place]
    else:
        image, name = source.stored(index).image, source.name(index)
        file = io.BytesIO(image) if isinstance(image, bytes) else image
        values = band_values(file, name, bands) if bands else deep_values(file, name)
    return None if values is None or values.dtype == np.uint8 else values


def _sample(source: Source, index: int, bands: int) -> _Sample | None:
    with passing_over_bad_files():  # Reading the example will name it.
        return _sample_of(source.name(index), _deep_values(source, index, bands), bands)
    return None


def _sample_of(name: str, values: np.ndarray | None, bands: int) -> _Sample | None:
    if values is None:
        return _Sample(name, None)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return None
    some = finite[np.random.default_rng(0).integers(finite.size, size=_VALUES_PER_IMAGE)]
    sample = _Sample(name, some, (float(finite.min()), float(finite.max())))
    if not bands:
        return sample
    pixels = values.reshape(-1, values.shape[-1])
    chosen = pixels[np.random.default_rng(0).integers(len(pixels), size=_VALUES_PER_IMAGE)]
    extremes = [np.fmin.reduce(pixels), np.fmax.reduce(pixels)]
    return sample._replace(bands=np.vstack([*extremes, chosen], dtype=float))


def _samples(source: Source, workers: int | None, bands: int = 0) -> list[_Sample]:
    if not isinstance(unwrapped(source)[0], Encoded):
        return []
    indices = spread_over(len(source), _MOST_IMAGES).tolist()
    bar = with_progress(
        "reading levels", lambda index: _sample(source, index, bands), indices, workers, leave=False
    )
    return [sample for sample in bar if sample]


def has_deep_images(source: Source, workers: int | None, bands: int = 0) -> bool:
    """Whether a fixed sample of `source`, read on `workers` threads, has one."""
    return any(sample.extremes for sample in _samples(source, workers, bands))


def band_scaling(source: Source, workers: int | None, bands: int) -> Scaling:
    """The scaling for images of so many `bands`. Each has its own range, as units may differ."""
    found = [
        sample.bands for sample in _samples(source, workers, bands) if sample.bands is not None
    ]
    levels: list[float] = []
    for values in np.moveaxis(np.array(found), -1, 0) if found else ():
        extremes, usual = (part[np.isfinite(part)] for part in np.split(values, [2], axis=1))
        low, high = _range(usual, extremes) if len(usual) else (0.0, 1.0)
        levels += [low, high if high > low else low + 1]
    return Scaling(tuple(levels), bands=bands)


def require_within_levels(source: Source) -> None:
    """Refuses arrays in other units than their `scaling` expects, which would come out blank."""
    assert isinstance(source, ArraySource)
    some = [source.images[index] for index in spread_over(len(source), _MOST_CHECKED).tolist()]
    if some[0].dtype == np.uint8 or not source.scaling.levels:
        return
    lows, highs = np.reshape(source.scaling.levels, (-1, 2)).T
    shares = np.concatenate(
        [((np.atleast_3d(one) - lows) / (highs - lows)).ravel() for one in some]
    )
    shares = shares[np.isfinite(shares)]
    clipped = (np.abs(shares - 0.5) > 1).mean() > 0.25
    flattened = highs.min() > 100 and 0 < np.ptp(shares) < 1.5 / 255
    require(
        not (clipped or flattened),
        f"the model's images ran from {lows.min():g} to {highs.max():g}, and these do not",
    )


def find_scaling(source: Source, workers: int | None, like_photos: bool = False) -> Scaling:
    """The scaling for the deep images of `source`, from a fixed sample of it.

    Args:
        source: The images.
        workers: The threads that read them.
        like_photos: They will meet images of 8 bits, or a model that was trained on those. Zero
            then stays black. That also holds if `source` itself has both kinds.
    """
    samples = _samples(source, workers)
    deep = {sample.name: sample.values for sample in samples if sample.values is not None}
    if not deep:
        return Scaling()
    whole = [name for name, values in deep.items() if values.dtype.kind != "f"]
    shares = [s.name for s in samples if s.extremes and s.name not in whole and s.extremes[1] <= 1]
    if whole and shares:
        raise InputError(
            f"{shares[0]} has levels up to 1, but {whole[0]} has whole numbers; "
            "save the images in one form, or set data.levels"
        )
    extremes = [value for sample in samples for value in sample.extremes]
    low, high = _range(np.concatenate(list(deep.values()), dtype=float), np.array(extremes))
    # Arrays of floats or wide integers are most often photos that were only converted.
    in_memory = isinstance(unwrapped(source)[0], ArraySource)
    if in_memory and low >= 0 and (high <= 1 or _DARKEST_WHITE <= high <= 255):
        like_photos = True
    if not like_photos and len(deep) == len(samples):
        return Scaling((low, high if high > low else low + 1))
    require(
        low >= 0 and high <= _USUAL_WHITES[-1],
        f"deep images such as {next(iter(deep))} run from {low:g} to {high:g}, which has no "
        "meaning beside images of 8 bits; give their black and white as data.levels=(LOW,HIGH)",
    )
    return Scaling((0, next(white for white in _USUAL_WHITES if high <= white)))


def _range(values: np.ndarray, extremes: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest level, but for any that lie far from all others."""
    low, high = np.quantile(values, _USUAL)
    levels, reach = np.concatenate([values, extremes]), _FAR * (high - low)
    near = levels[(levels >= low - reach) & (levels <= high + reach)] if reach else levels
    return float(near.min()), float(near.max())


def given_scaling(options: DataOptions) -> Scaling:
    """The scaling by the `levels` that these `options` give."""
    pairs = len(options.levels) // 2
    require(pairs in (1, options.bands), "data.levels must be one pair, or one for each band")
    return Scaling(options.levels, bands=options.bands)
