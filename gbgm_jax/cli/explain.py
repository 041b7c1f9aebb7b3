"""`gbgm explain`."""

from argparse import Namespace
from pathlib import Path

from gbgm_jax.analysis.explain import explain
from gbgm_jax.analysis.figures import check_destination, save_figure
from gbgm_jax.cli.options import images_to_draw, trained_model, workdir
from gbgm_jax.train.trained import Trained, load_trained


def run(arguments: Namespace) -> None:
    paths = images_to_draw(arguments)
    first = trained_model(arguments)
    folder = arguments.out or (first.run.path if first.run else Path())
    outs = [folder / "gradcam.png", folder / "features.png"]
    for out in outs:
        check_destination(out)
    models: dict[str, Trained] = {}
    for source in filter(None, (arguments.weights or workdir(arguments), arguments.against)):
        label = (
            f"{'AB'[len(models)]}: " * bool(arguments.against) + Path(source).resolve().name[:20]
        )
        models[f" {label} "] = load_trained(source) if models else first
    for figure, out in zip(explain(models, paths, arguments.target), outs, strict=True):
        save_figure(figure, out)
        print(out)
