"""Writes figures as PNG files that are marked as ours, and as HTML."""

from __future__ import annotations

import base64
import hashlib
import html
import io
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, PngImagePlugin

from gbgm_jax.errors import require
from gbgm_jax.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOFTWARE, _PIXELS = "gbgm_jax", "SHA-256 of the pixels"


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
