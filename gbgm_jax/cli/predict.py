"""`gbgm predict`."""

import dataclasses
import itertools
from argparse import Namespace
from collections.abc import Iterator

from gbgm_jax.cli.options import evaluator, images_to_draw, model_labels, trained_model
from gbgm_jax.data import Examples, Source
from gbgm_jax.data.datasets import readable
from gbgm_jax.data.layouts.tree import image_paths
from gbgm_jax.data.loader import unstack
from gbgm_jax.errors import require
from gbgm_jax.options import Use
from gbgm_jax.tasks import Prediction
from gbgm_jax.train.evaluation import Statistics
from gbgm_jax.trees import HostArrays


def run(arguments: Namespace) -> None:
    """Hands a trained model and the named images to its task."""
    trained = trained_model(arguments, Use.PREDICT)
    task, name, data = trained.task, trained.settings.task, trained.settings.data
    for flag in ("out", "count", "against", "top"):
        unread = vars(arguments)[flag] and flag not in task.predict_flags
        require(not unread, f"--{flag} does not apply to {name}")
    models = {}
    for label, other in model_labels(arguments, trained).items():
        require(type(other.task) is type(task), f"--against needs another model for {name}")
        task.require_comparable(other.task)
        models[label] = other.task, other.variables
    draws = "count" in task.predict_flags
    paths = images_to_draw(arguments) if draws else image_paths(arguments.paths)

    def if_readable(source: Source) -> Source:
        # That the run skipped training images says nothing about these.
        skipping = data.skip_unreadable and "data.skip_unreadable" in arguments.overrides
        source = trained.scaled(source)
        return readable(source, data.workers)[0] if skipping else source

    def statistics(examples: Examples, function: Statistics | None = None) -> Iterator[HostArrays]:
        score, variables = evaluator(trained, dataclasses.replace(examples, finish=None), function)
        rows = (row for batch in score.batches(variables) for row in unstack(batch))
        return itertools.islice(rows, examples.count)  # The last batch is padded.

    out, top = arguments.out, arguments.top
    task.predict(Prediction(paths, out, trained.folder, models, if_readable, statistics, top))
