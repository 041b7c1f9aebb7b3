"""Figures, and tables of pictures. Matplotlib is slow to import, so it loads on first use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
            axis.set_title(_shortened(caption, 23), fontsize=7, pad=2, parse_math=False)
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
