"""Tables of pictures, saved as PNG."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from PIL import Image, UnidentifiedImageError

from gbgm_jax.errors import require
from gbgm_jax.files import write_atomically

_SOFTWARE = "gbgm_jax"
_CELL_INCHES = 1.6


def heat_map(values: np.ndarray, over: np.ndarray | None = None) -> np.ndarray:
    """`[H, W]` values as colours, from zero to their maximum, optionally over a uint8 image."""
    colours = colormaps["inferno" if over is None else "turbo"]
    heat = colours(values / max(float(values.max()), 1e-30), bytes=True)[..., :3]
    return heat if over is None else heat // 2 + over // 2


def picture_table(
    rows: Mapping[str, Sequence[np.ndarray]],
    captions: Mapping[str, Sequence[str]] | None = None,
) -> Figure:
    """One labelled row of pictures for each key, with any captions above that row's pictures."""
    captions = captions or {}
    columns = max(len(pictures) for pictures in rows.values())
    height = _CELL_INCHES * len(rows) + 0.25 * len(captions)
    figure = Figure((_CELL_INCHES * columns + 0.5, height), dpi=150)
    table = figure.subplots(len(rows), columns, squeeze=False)
    margin = 0.5 / figure.get_figwidth()
    gap = 0.18 if captions.keys() - {next(iter(rows))} else 0.04
    top = 1 - (0.25 if captions else 0.04) / height
    figure.subplots_adjust(margin, 0.04 / height, 0.998, top, wspace=0.03, hspace=gap)
    for axes, (label, pictures) in zip(table, rows.items(), strict=True):
        for axis, picture in zip(axes, pictures, strict=False):
            axis.imshow(picture, interpolation="nearest" if len(picture) < 240 else "auto")
        for axis, caption in zip(axes, captions.get(label, ()), strict=False):
            short = caption if len(caption) <= 28 else f"{caption[:12]}…{caption[-15:]}"
            axis.set_title(short, fontsize=7, pad=2, parse_math=False)
        for axis in axes:
            axis.set(xticks=[], yticks=[], frame_on=False)
        axes[0].set_ylabel(label, fontsize=8, parse_math=False)
    return figure


def check_destination(path: Path) -> None:
    """Refuses to replace a file that is not one of our own pictures."""
    require(path.suffix.lower() == ".png", f"{path} must end in .png")
    if not path.exists():
        return
    try:
        with Image.open(path, formats=["PNG"]) as existing:
            ours = existing.info.get("Software") == _SOFTWARE
    except UnidentifiedImageError:
        ours = False
    require(ours, f"{path} exists and was not drawn by gbgm; choose another --out")


def save_figure(figure: Figure, path: Path) -> None:
    check_destination(path)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": _SOFTWARE})
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue())
