"""Tables of pictures, saved as PNG. Matplotlib is slow to import, so it loads on first use."""

from __future__ import annotations

import base64
import hashlib
import html
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from PIL import Image, PngImagePlugin

from gbgm_jax.errors import require
from gbgm_jax.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SOFTWARE, _PIXELS = "gbgm_jax", "SHA-256 of the pixels"
_CELL_INCHES = 1.6
_SHEET_WIDTH = 7
_LINE_INCHES = 0.18


def new_figure(
    inches: tuple[float, float], dpi: int, layout: Literal["constrained"] | None = None
) -> Figure:
    """An empty figure of this width and height in `inches`, which needs no display."""
    from matplotlib.figure import Figure  # noqa: PLC0415

    return Figure(inches, dpi, layout=layout)


def colours_of(name: str, values: np.ndarray) -> np.ndarray:
    """The uint8 RGB colours of `values` on Matplotlib's colour map of this `name`."""
    from matplotlib import colormaps  # noqa: PLC0415

    return colormaps[name](values, bytes=True)[..., :3]


def in_rgb(image: np.ndarray) -> np.ndarray:
    """An `[H, W, C]` image as it is drawn: its first three channels, repeated if it has fewer."""
    return image[..., np.arange(3) % image.shape[-1]]


def heat_map(values: np.ndarray, over: np.ndarray | None = None) -> np.ndarray:
    """`[H, W]` values as colours, from zero to their maximum, optionally over a uint8 image."""
    shares = values / max(float(values.max()), 1e-30)
    heat = colours_of("inferno" if over is None else "turbo", shares)
    return heat if over is None else heat // 2 + in_rgb(over) // 2


def picture_table(
    rows: Mapping[str, Sequence[np.ndarray]],
    captions: Mapping[str, Sequence[str]] | None = None,
) -> Figure:
    """One labelled row of pictures for each key, with any captions above that row's pictures."""
    captions = captions or {}
    if all(len(pictures) == 1 for pictures in rows.values()):  # A column would be too tall.
        titles = [[*label.split("\n"), *captions.get(label, ())] for label in rows]
        return picture_sheet([pictures[0] for pictures in rows.values()], titles)
    columns = max(len(pictures) for pictures in rows.values())
    height = _CELL_INCHES * len(rows) + 0.25 * len(captions)
    figure = new_figure((_CELL_INCHES * columns + 0.5, height), dpi=150)
    table = figure.subplots(len(rows), columns, squeeze=False)
    margin = 0.5 / figure.get_figwidth()
    gap = 0.18 if captions.keys() - {next(iter(rows))} else 0.04
    top = 1 - (0.25 if captions else 0.04) / height
    figure.subplots_adjust(margin, 0.04 / height, 0.998, top, wspace=0.03, hspace=gap)
    for axes, (label, pictures) in zip(table, rows.items(), strict=True):
        for axis, picture in zip(axes, pictures, strict=False):
            _show(axis, picture)
        for axis, caption in zip(axes, captions.get(label, ()), strict=False):
            axis.set_title(_shortened(caption), fontsize=7, pad=2, parse_math=False)
        for axis in axes:
            axis.set(xticks=[], yticks=[], frame_on=False)
        axes[0].set_ylabel(
            "\n".join(map(_shortened, label.split("\n"))), fontsize=8, parse_math=False
        )
    return figure


def picture_sheet(pictures: Sequence[np.ndarray], titles: Sequence[Sequence[str]]) -> Figure:
    """`pictures` side by side, in as many rows as it takes, each under the lines of its title."""
    lines = -(-len(pictures) // _SHEET_WIDTH)
    columns = -(-len(pictures) // lines)
    title_inches = _LINE_INCHES * max(2, *map(len, titles))
    size = (_CELL_INCHES * columns, (_CELL_INCHES + title_inches) * lines)
    figure = new_figure(size, dpi=150)
    top, gap = 1 - title_inches / size[1], title_inches / _CELL_INCHES
    figure.subplots_adjust(0.003, 0.01, 0.997, top, wspace=0.03, hspace=gap)
    for place, (picture, title) in enumerate(zip(pictures, titles, strict=True), start=1):
        axis = figure.add_subplot(lines, columns, place)
        _show(axis, picture)
        short = "\n".join(_shortened(line, 23) for line in title)
        axis.set_title(short, fontsize=8, pad=3, parse_math=False)
        axis.set_axis_off()
    return figure


def _show(axis: Axes, picture: np.ndarray) -> None:
    axis.imshow(in_rgb(picture), interpolation="nearest" if len(picture) < 240 else "auto")


def plain_label(text: str, most: int = 40) -> str:
    """`text` on one line of at `most` so many characters, with nothing taken for a formula."""
    return " ".join(text.split())[:most].replace("$", r"\$")


def _shortened(caption: str, most: int = 28) -> str:
    return caption if len(caption) <= most else f"{caption[:12]}…{caption[13 - most :]}"


def image_tag(content: bytes, kind: str, description: str) -> str:
    """HTML that holds a picture's `content`, whose `kind` is `png` or `svg+xml`."""
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img src="{address}" alt="{html.escape(description)}">'


def as_html(figure: Figure, description: str) -> str:
    """HTML that holds `figure`, with a `description` for those who cannot see it."""
    from matplotlib import rc_context  # noqa: PLC0415

    drawn = io.BytesIO()
    # Text stays text, so that the browser's fonts draw any script. The salt makes the ids repeat.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "gbgm"}):
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return image_tag(drawn.getvalue(), "svg+xml", description)


def _digest(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()


def check_destination(path: Path) -> None:
    """Refuses to replace a file that is not one of our own pictures, as it was drawn."""
    require(path.suffix.lower() == ".png", f"{path} must end in .png")
    if not path.exists():
        return
    try:
        with Image.open(path, formats=["PNG"]) as existing:
            ours = existing.info.get("Software") == _SOFTWARE
            changed = _PIXELS in existing.info and existing.info[_PIXELS] != _digest(existing)
            require(not changed, f"{path} has been drawn on, and is kept; choose another --out")
    except OSError:
        ours = False
    require(ours, f"{path} exists and was not drawn by gbgm; choose another --out")


def save_figure(figure: Figure, path: Path) -> None:
    """Writes `figure` as a PNG that is marked as ours, if `check_destination` allows `path`."""
    check_destination(path)
    drawn, buffer, marks = io.BytesIO(), io.BytesIO(), PngImagePlugin.PngInfo()
    figure.savefig(drawn, format="png", pil_kwargs={"compress_level": 0})
    with Image.open(drawn) as image:
        marks.add_text("Software", _SOFTWARE)
        marks.add_text(_PIXELS, _digest(image))
        image.save(buffer, "PNG", pnginfo=marks, dpi=image.info["dpi"])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getvalue())
