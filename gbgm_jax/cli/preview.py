"""`gbgm preview`."""

from argparse import Namespace
from pathlib import Path

from gbgm_jax import masks
from gbgm_jax.analysis.preview import preview_batch, preview_files
from gbgm_jax.cli.options import count_to_draw, images_to_draw, optional_config, require_named
from gbgm_jax.errors import require
from gbgm_jax.pictures.saving import check_destination, save_figure

_POLICIES, _MIXES = ("randaugment", "trivialaugment"), ("mixup", "cutmix", "saliencymix")


def run(arguments: Namespace) -> None:
    """Draws the masks, on the named images or on the first training batch."""
    out = arguments.out or (arguments.workdir or Path()) / "preview.png"
    check_destination(out)
    has_data = arguments.config or arguments.workdir or "data.source" in arguments.overrides
    require(arguments.paths or has_data, "name some images, or pass --config")
    config = optional_config(arguments)
    if not arguments.config:
        require_named(config, arguments)
    paths = images_to_draw(arguments) if arguments.paths else []
    names = [*masks.MASKS, config.mask.name, "patch", "grid", "random", *_POLICIES]
    if (len(paths) or count_to_draw(arguments)) > 1:
        names += [*_MIXES, config.mix.name]
    if arguments.methods:
        names = arguments.methods.split(",")
    methods = [name for name in dict.fromkeys(names) if name != "none"]
    if paths:
        figure = preview_files(config, paths, methods)
    else:
        figure = preview_batch(config, count_to_draw(arguments), methods)
    save_figure(figure, out)
    print(out)
