"""`gbgm explain`."""

from argparse import Namespace
from pathlib import Path

from gbgm_jax.analysis.explain import explain
from gbgm_jax.analysis.figures import check_destination, save_figure
from gbgm_jax.cli.options import images_to_draw, trained_model, workdir
from gbgm_jax.train.trained import load_trained


def run(arguments: Namespace) -> None:
    paths = images_to_draw(arguments)
    first = trained_model(arguments)
    folder = arguments.out or (first.run.path if first.run else Path())
    outs = [folder / "gradcam.png", folder / "features.png"]
    for out in outs:
        check_destination(out)
    source = arguments.weights or workdir(arguments)
    if arguments.against:
        second = load_trained(arguments.against)
        models = {_label(source, "A: "): first, _label(arguments.against, "B: "): second}
    else:
        models = {_label(source): first}
    for figure, out in zip(explain(models, paths, arguments.target), outs, strict=True):
        save_figure(figure, out)
        print(out)


def _label(source: str | Path, prefix: str = "") -> str:
    """Padded, so that a run called `image` does not replace the row of images."""
    return f" {prefix}{Path(source).resolve().name[:20]} "
