"""`gbgm explain`."""

from argparse import Namespace

from gbgm_jax.analysis.explain import explain
from gbgm_jax.cli.options import images_to_draw, model_labels, require_classifier, trained_model
from gbgm_jax.data import FileSource
from gbgm_jax.pictures.saving import check_destination, save_figure


def run(arguments: Namespace) -> None:
    """Draws Grad-CAM and feature maps for one classifier or two."""
    first = trained_model(arguments)
    folder = arguments.out or first.folder
    outs = [folder / "gradcam.png", folder / "features.png"]
    for out in outs:
        check_destination(out)
    models = model_labels(arguments, first)
    for trained in models.values():
        require_classifier(trained)
    paths = images_to_draw(arguments)
    figures = explain(models, first.scaled(FileSource.unlabelled(paths)), arguments.target)
    for figure, out in zip(figures, outs, strict=True):
        save_figure(figure, out)
        print(out)
