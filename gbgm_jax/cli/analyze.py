"""`gbgm analyze`."""

from argparse import Namespace

from gbgm_jax.analysis.information import COLUMNS, analyze, markdown_table
from gbgm_jax.cli.options import require_classifier, trained_model
from gbgm_jax.data.datasets import limited
from gbgm_jax.data.layouts.tree import image_paths
from gbgm_jax.data.sources import FileSource, names_of
from gbgm_jax.files import write_atomically, write_csv
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.outputs import Outputs
from gbgm_jax.tasks.builders import reuse_function

_DEFAULT_NETWORK = "timm/resnet50.a1_in1k"
_TABLE, _PER_IMAGE = "analysis.md", "analysis.csv"
_OPTIONS = ("ratio", "cell_size", "block_size", "upsample")
_SETTABLE = ("seed", *(f"model.maskanynet.{name}" for name in _OPTIONS))
_NOTE = (
    "Means and standard errors over {count} images, at a ratio of {ratio}; entropies are in bits. "
    "S = 1 - |cosine - 0.5| / 0.5 and F = (entropy difference + S) / 2 are our reconstruction of "
    "the paper's Eq. 3 and 4. Feature network: {network}.\n"
)


def run(arguments: Namespace) -> None:
    """Prints the entropy and similarity of reuse images, and writes them to any `--out`."""
    if not (arguments.weights or arguments.workdir or arguments.config):
        arguments.weights = _DEFAULT_NETWORK
    network = trained_model(arguments, also=_SETTABLE)
    require_classifier(network)
    paths = image_paths(arguments.paths)
    seed, model = network.settings.seed, network.settings.model
    paths = names_of(limited(FileSource.unlabelled(paths), arguments.count, seed))
    if arguments.out:
        Outputs(arguments.out, "analyze").check((_TABLE, _PER_IMAGE))
    values = analyze(network, paths, reuse_function(model.maskanynet))
    note = _NOTE.format(count=len(paths), ratio=model.maskanynet.reuse["ratio"], network=model.name)
    text = f"{markdown_table(values)}\n{note}"
    print(text, end="")
    if arguments.out:
        rows = (
            (path, strategy, *(f"{values[name][index, place]:.6f}" for name in COLUMNS))
            for index, path in enumerate(paths)
            for place, strategy in enumerate(STRATEGIES)
        )
        with Outputs(arguments.out, "analyze").writing(_TABLE, _PER_IMAGE):
            write_atomically(arguments.out / _TABLE, text.encode())
            write_csv(arguments.out / _PER_IMAGE, ("path", "strategy", *COLUMNS), rows)
