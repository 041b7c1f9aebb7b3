"""The regions of pages that look tampered with, as masks and pictures."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy
from PIL import Image

from gbgm_jax.data import Source
from gbgm_jax.data.sources import names_of
from gbgm_jax.pictures.images import masks_and_overlays, save_image
from gbgm_jax.trees import HostArrays

_RED = np.array([230, 30, 30], np.uint8)


def highlighted(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Tinted and outlined, so that the text stays readable."""
    picture = image.copy()
    picture[region] = picture[region] // 4 * 3 + _RED // 4
    picture[region & ~scipy.ndimage.binary_erosion(region)] = _RED
    return picture


def write_suspicions(
    folder: Path, source: Source, tiles: Iterable[HostArrays]
) -> Iterator[tuple[str, str, Path, Path]]:
    """Joins each page's tiles, and yields the share that is suspected with the files written."""
    paths = names_of(source)
    outputs, files = masks_and_overlays(folder, paths)
    for index, parts in itertools.groupby(tiles, lambda tile: int(tile["page"])):
        image = np.asarray(source.read(index)[0])
        region = np.zeros(image.shape[:2], bool)
        for part in parts:
            (top, left), side = part["corner"], len(part["suspected"])
            covered = region[top : top + side, left : left + side]
            covered |= part["suspected"][: len(covered), : covered.shape[1]]
        outs = folder / files[index][0], folder / files[index][1]
        with outputs.writing(*files[index]):
            save_image(Image.fromarray(region).convert("L"), outs[0])
            save_image(Image.fromarray(highlighted(image, region)), outs[1])
        yield paths[index], f"{region.mean():.6f}", *outs
