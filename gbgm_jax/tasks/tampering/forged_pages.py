"""The tampering sample: generated pages, each saved as JPEG, edited once, and saved again."""

import functools
import io
import string
from typing import SupportsInt

import numpy as np
import scipy
from PIL import Image, ImageDraw, ImageFont

from gbgm_jax.data.decode.jpeg import encode
from gbgm_jax.data.layouts.pages import PageFiles, PageSource
from gbgm_jax.data.sources import Stored

EDITS = ("copy_move", "splice", "retyped", "history")
_COUNTS = {"train": 4000, "test": 200}
_SIDE, _LINE = 128, 16
_FIRST_QUALITY, _LAST_QUALITY = (60, 80), (93, 98)
_CHARACTERS = list(string.ascii_letters + 3 * string.digits + 20 * " ")


class _ForgedPages(PageSource):
    def stored(self, index: int) -> Stored:
        """A page depends only on its name, and takes long to make."""
        return Stored(self.names[index].encode(), ())


def open_forged_pages() -> dict[str, PageSource]:
    """The `train` and `test` pages, each of which is made when it is read."""
    return {
        split: _ForgedPages(
            [f"{split}/page-{i}" for i in range(count)], functools.partial(_page, n)
        )
        for n, (split, count) in enumerate(_COUNTS.items())
    }


def _paper(rng: np.random.Generator, tone: float) -> np.ndarray:
    return tone + scipy.ndimage.gaussian_filter(rng.normal(0, 9, (_SIDE, _SIDE)), 0.5)


@functools.cache
def _glyph(character: str, size: int) -> np.ndarray:
    font = ImageFont.load_default(size)
    picture = Image.new("L", (max(1, round(font.getlength(character))), _LINE))
    ImageDraw.Draw(picture).text((0, 0), character, 255, font)
    return np.asarray(picture)


def _typed(rng: np.random.Generator, paper: np.ndarray, size: int) -> np.ndarray:
    ink = np.zeros(paper.shape)
    for top in range(0, _SIDE, _LINE):
        letters = rng.choice(_CHARACTERS, rng.integers(1, 24))
        line = np.hstack([_glyph(letter, size) for letter in letters])[:, : _SIDE - 4]
        ink[top : top + _LINE, 4 : 4 + line.shape[1]] = line
    return np.clip(paper * (1 - 0.85 * ink / 255), 0, 255).astype(np.uint8)


def _saved(
    pixels: np.ndarray, quality: SupportsInt, offset: tuple[int, ...] = (0, 0)
) -> np.ndarray:
    """After JPEG compression, on a grid that is moved by `offset`."""
    content = encode(Image.fromarray(np.roll(pixels, offset, (0, 1))), quality)
    return np.roll(np.asarray(Image.open(io.BytesIO(content))), [-by for by in offset], (0, 1))


def _page(split: int, index: int) -> PageFiles:
    rng, edit = np.random.default_rng([split, index]), EDITS[index % len(EDITS)]
    tone, size, quality = (
        rng.uniform(190, 225),
        int(rng.integers(10, 14)),
        rng.integers(*_FIRST_QUALITY),
    )
    original = _typed(rng, _paper(rng, tone), size)
    page, off_grid = _saved(original, quality), tuple(rng.integers(1, 8, 2).tolist())
    if edit == "copy_move":
        patch = np.roll(page, np.add(off_grid, _LINE * rng.integers(1, 7, 2)), (0, 1))
    elif edit == "history":  # The same content at the same quality, on another grid.
        patch = _saved(original, quality, off_grid)
    else:
        patch = _typed(rng, _paper(rng, tone + rng.uniform(-4, 4)), size)
        patch = (
            _saved(patch, rng.integers(*_FIRST_QUALITY), off_grid) if edit == "splice" else patch
        )
    sides = rng.integers((20, 28), (40, 64))
    top, left = rng.integers(_SIDE - sides + 1)
    mask = np.zeros(page.shape, bool)
    mask[top : top + sides[0], left : left + sides[1]] = True
    content = encode(Image.fromarray(np.where(mask, patch, page)), rng.integers(*_LAST_QUALITY))
    marks = io.BytesIO()
    Image.fromarray(mask).save(marks, "PNG")
    marks.seek(0)
    name = f"page-{index}"
    return PageFiles((io.BytesIO(content), name), (marks, name), group=edit)
