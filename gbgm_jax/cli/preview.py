"""`gbgm preview`."""

from argparse import Namespace
from pathlib import Path

import numpy as np

from gbgm_jax import masks
from gbgm_jax.analysis.figures import check_destination, save_figure
from gbgm_jax.analysis.preview import preview_batch, preview_images
from gbgm_jax.cli.options import images_to_draw, optional_config
from gbgm_jax.errors import require
from gbgm_jax.tasks.builders import build_resizer
from gbgm_jax.tasks.resolving import resolve_config


def run(arguments: Namespace) -> None:
    out = arguments.out or (arguments.workdir or Path()) / "preview.png"
    check_destination(out)
    require(
        arguments.paths
        or arguments.config
        or arguments.workdir
        or "data.source" in arguments.overrides,
        "name some images, or pass --config",
    )
    config = resolve_config(optional_config(arguments))
    names = (
        arguments.methods.split(",")
        if arguments.methods
        else [*masks.MASKS, config.mask.name, "patch", "grid", "random"]
    )
    methods = [name for name in dict.fromkeys(names) if name != "none"]
    if arguments.paths:
        paths = images_to_draw(arguments)
        images = np.stack([build_resizer(config).load(path) for path in paths])
        figure = preview_images(config, images, [Path(path).name for path in paths], methods)
    else:
        figure = preview_batch(config, arguments.count, methods)
    save_figure(figure, out)
    print(out)
