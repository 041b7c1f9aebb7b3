"""Images that commands write beside their inputs' names, and a colour for each class."""

import functools
import io
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gbgm_jax.files import write_atomically
from gbgm_jax.outputs import Outputs
from gbgm_jax.pictures.figures import colours_of


@functools.cache
def palette() -> np.ndarray:
    """`[256, 3]` uint8: twenty distinct colours, dark ones first, then arbitrary ones and black."""
    colours = np.random.default_rng(0).integers(40, 256, (256, 3), np.uint8)
    colours[:20] = colours_of("tab20", np.r_[0:20:2, 1:20:2])
    colours[-1] = 0
    return colours


def output_stems(paths: Sequence[str]) -> list[str]:
    """A distinct name for what is made of each of `paths`, below the folder that they share.

    It has no ending, unless two of them differ only in theirs.
    """
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    names = [os.path.relpath(path, root) for path in paths]
    stems = [os.path.splitext(name)[0] for name in names]
    uses = Counter(stem.lower() for stem in stems)
    return [s if uses[s.lower()] == 1 else name for s, name in zip(stems, names, strict=True)]


def masks_and_overlays(folder: Path, paths: Sequence[str]) -> tuple[Outputs, list[tuple[str, str]]]:
    """Where in `folder` a mask and an overlay go for each of `paths`, once all are known free."""
    files = [(f"masks/{stem}.png", f"overlays/{stem}.jpg") for stem in output_stems(paths)]
    outputs = Outputs(folder, "predict")
    outputs.check((name for pair in files for name in pair), folders=("masks", "overlays"))
    return outputs, files


def save_image(image: Image.Image, path: Path) -> None:
    """Writes `image` in the format of `path`'s ending, and makes any missing folders."""
    buffer = io.BytesIO()
    image.save(buffer, Image.registered_extensions()[path.suffix], quality=90)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue())
