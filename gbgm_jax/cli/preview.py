"""`gbgm preview`."""

from argparse import Namespace
from pathlib import Path

from gbgm_jax import masks
from gbgm_jax.analysis.preview import preview_batch, preview_files
from gbgm_jax.cli.options import images_to_draw, optional_config
from gbgm_jax.errors import require
from gbgm_jax.pictures.figures import check_destination, save_figure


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
    config = optional_config(arguments)
    names = (
        arguments.methods.split(",")
        if arguments.methods
        else [*masks.MASKS, config.mask.name, "patch", "grid", "random"]
    )
    methods = [name for name in dict.fromkeys(names) if name != "none"]
    if arguments.paths:
        figure = preview_files(config, images_to_draw(arguments), methods)
    else:
        figure = preview_batch(config, arguments.count, methods)
    save_figure(figure, out)
    print(out)
