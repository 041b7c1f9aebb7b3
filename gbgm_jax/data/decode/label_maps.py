"""Mask files, which hold a number or a colour for each pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gbgm_jax.data.decode.images import File, opened
from gbgm_jax.errors import InputError, require

IGNORED = 255  # The label of a pixel that is neither trained on nor scored.
_CHANNEL_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)  # A colour is 0xRRGGBB.


class Look(NamedTuple):
    """What the mask called `name` holds.

    Attributes:
        values: The numbers in it. A mask in colour has none.
        palette: The colour of each of those numbers, if it has a palette.
    """

    name: str
    values: frozenset[int]
    palette: dict[int, int]


def _read(file: File) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask's `[H, W]` numbers, or its `[H, W, 3]` colours; and any `[256]` palette."""
    with opened(*file, scaling=None) as image:
        require(image.format != "JPEG", "a JPEG blurs labels; save masks as PNG")
        require(getattr(image, "n_frames", 1) == 1, "it holds several masks")
        values = np.asarray(image.convert("L") if image.mode == "1" else image)
        entries = image.getpalette() if image.mode in ("P", "PA") else None
        if values.ndim == 3:
            values = values[..., :3] if "G" in image.getbands() else values[..., 0]
    if entries is None:
        return values, None
    colours = np.reshape(entries, (-1, 3)) @ _CHANNEL_WEIGHTS
    return values, np.pad(colours, (0, 256 - len(colours)))


def _as_numbers(values: np.ndarray, name: str, red_only: bool) -> np.ndarray | None:
    if values.ndim == 3:
        if not (red_only or (values == values[..., :1]).all()):
            return None
        values = values[..., 0]
    labels = values.astype(np.uint8)
    require((labels == values).all(), f"{name} has labels that are not whole numbers up to 255")
    return labels


def read_values(file: File, red_only: bool = False) -> np.ndarray:
    """A mask file's numbers, as uint8 `[H, W]`: its palette indices or grey levels.

    A mask in colour is an error, unless `red_only` says that its red channel holds the numbers.
    """
    labels = _as_numbers(_read(file)[0], file[1], red_only)
    if labels is None:
        raise InputError(f"{file[1]} is in colour, but it must hold numbers, as grey or a palette")
    return labels


def look_at(file: File, red_only: bool = False) -> Look:
    """What a mask file holds. The arguments are those of `read_values`."""
    values, palette = _read(file)
    labels = _as_numbers(values, file[1], red_only)
    used = [] if labels is None else np.flatnonzero(np.bincount(labels.ravel())).tolist()
    colours = {} if palette is None else {index: int(palette[index]) for index in used}
    return Look(file[1], frozenset(used), colours)


def read_colours(file: File, colours: Sequence[int]) -> np.ndarray:
    """The place of each pixel's colour among `colours`, as `[H, W]`. Any other is an error."""
    values, palette = _read(file)
    if palette is not None:
        shown = palette[values]
    else:
        shown = values @ _CHANNEL_WEIGHTS if values.ndim == 3 else values * np.int32(0x010101)
    order = np.argsort(colours)
    known = np.asarray(colours)[order]
    places = np.searchsorted(known, shown).clip(max=len(known) - 1)
    if len(unknown := shown[known[places] != shown]):
        raise InputError(f"{file[1]} has the colour #{int(unknown[0]):06x}, which is no class's")
    return order[places]


def require_same_size(file: File, values: np.ndarray, image: Image.Image) -> None:
    """Refuses the `values` of a mask's `file` unless they have the size of its `image`."""
    height, width = values.shape
    require(
        (width, height) == image.size,
        f"{file[1]} is {width}x{height}, but its image is {image.width}x{image.height}",
    )
