"""One picture of what GBGM and MaskAnyNet do to a photo."""

import jax
import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure

from gbgm_jax import masks
from gbgm_jax.data import Resizer
from gbgm_jax.pictures.figures import heat_map, new_figure
from gbgm_jax.target import run_once

_SIDE, _GREY = 224, 128

Panels = dict[str, np.ndarray]  # Pictures by their captions.


def bundled_photo() -> str:
    """The path of the public-domain portrait of Grace Hopper that comes with Matplotlib."""
    return str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def _drawn(key: jax.Array, image: jax.Array) -> dict[str, jax.Array]:
    keep = masks.gbgm(key, image)
    unmasked, reuse = masks.reuse(key, image, strategy="patch")
    return {
        "scores": masks.block_scores(image),
        "share": 1 - keep.mean(),
        "gbgm": masks.apply(image, keep, _GREY),
        "maskanynet": masks.apply(image, unmasked, _GREY),
        "reuse": reuse,
    }


def demo_figure(path: str) -> Figure:
    """A row for each method, from the photo at `path` to what a network would get."""
    image = Resizer(_SIDE).load(path)
    drawn = jax.device_get(run_once(_drawn, jax.random.key(0), image))
    rows: dict[str, Panels] = {
        "GBGM hides the blocks with the least texture": {
            "The photo": image,
            "Each block's texture (brighter is more)": heat_map(drawn["scores"]),
            f"The network's input, {drawn['share']:.0%} hidden": drawn["gbgm"],
        },
        "MaskAnyNet hides a region, and gives it to a second branch": {
            "The photo": image,
            "The first branch's input": drawn["maskanynet"],
            "The second branch's input": drawn["reuse"],
        },
    }
    figure = new_figure((9, 7.1), dpi=100, layout="constrained")
    for row, (title, panels) in zip(
        figure.subfigures(len(rows), squeeze=False).flat, rows.items(), strict=True
    ):
        row.suptitle(title, fontsize=13, fontweight="bold")
        for axis, (caption, picture) in zip(row.subplots(1, 3), panels.items(), strict=True):
            axis.imshow(picture)
            axis.set_title(caption, fontsize=10)
            axis.set_axis_off()
    return figure
