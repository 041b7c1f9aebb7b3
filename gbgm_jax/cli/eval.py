"""`gbgm eval`."""

import dataclasses
import hashlib
import itertools
from argparse import Namespace
from pathlib import Path

import jax
import numpy as np

from gbgm_jax.cli.options import evaluator, format_scores, trained_model
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.data import DataOptions, Source
from gbgm_jax.data.contents import HASHED, Contents
from gbgm_jax.data.evaluation import History, open_evaluation
from gbgm_jax.errors import require
from gbgm_jax.files import read_json, write_json
from gbgm_jax.options import Use
from gbgm_jax.outputs import Outputs
from gbgm_jax.progress import say
from gbgm_jax.train.trained import Trained

_SCORES = "metrics.json"
_OF_ONE_FOLDER = ("labels", "split_folders", "exclude", "masks")  # They say nothing of other data.


def run(arguments: Namespace) -> None:
    """Scores a trained model, and writes the task's tables."""
    trained = trained_model(arguments, Use.EVAL)
    task, data = trained.task, _data_options(arguments, trained)
    require(
        task.has_robustness() or not arguments.robustness,
        f"--robustness does not apply to {trained.settings.task}",
    )
    history = _history(arguments, trained)
    source, summary = open_evaluation(
        data,
        trained.class_names,
        lister=task.list_splits,
        labelled=task.labelled,
        by_name=trained.named,
        history=history,
    )
    identity, files = _identity(trained, source), (_SCORES, *task.report_files)
    identity += "-robustness" * arguments.robustness
    outputs = _outputs(arguments, trained, identity, files)
    say(summary)
    if trained.named and not (history.seen or history.own_data or arguments.include_training):
        say("this model has no record of its training images, so they cannot be left out")
    score, variables = evaluator(trained, task.examples_of(source))
    statistics = score(variables)
    if arguments.robustness:
        statistics |= task.robustness(score.degraded(variables))
    scores, further = task.summarise(statistics), task.further_scores(statistics, source)
    record = {"step": trained.step, "source": data.source, "evaluation": identity}
    with outputs.writing(*files):
        write_json(outputs.folder / _SCORES, record | {"metrics": scores | further})
        task.write_report(outputs.folder, statistics, source)
    print(f"{outputs.folder}: {format_scores(scores, task.options)}")
    if further:
        print(format_scores(further, task.options))


def _data_options(arguments: Namespace, trained: Trained) -> DataOptions:
    data, flags = trained.settings.data, arguments.overrides
    if "data.source" in flags:
        unset = [name for name in _OF_ONE_FOLDER if f"data.{name}" not in flags]
        defaults = {name: getattr(DataOptions(), name) for name in unset}
        return dataclasses.replace(data, tuning=False, **defaults)
    require(trained.run, "say which images to score, with --config.data.source=DIR")
    if "data.eval_split" in flags:
        data = dataclasses.replace(data, tuning=False)
    return data.under_early_rules() if trained.run and trained.run.has_early_rules else data


def _history(arguments: Namespace, trained: Trained) -> History:
    if arguments.include_training:
        return History(scaling=trained.scaling)
    held_out = trained.run.held_out() if trained.run else []
    own_data, seen = "data.source" not in arguments.overrides, trained.seen()
    require(
        held_out
        or (seen and not trained.run)
        or arguments.overrides.get("data.eval_split") != "holdout",
        "data.eval_split=holdout needs a run that held images out",
    )
    return History(seen, held_out, own_data, trained.scaling)


def _identity(trained: Trained, source: Source) -> str:
    """Equal for two evaluations of the same weights on the same images, in the same way."""
    contents, keys = Contents(trained.settings.data.workers), declared_keys()
    images = contents.fingerprint(source, contents.within(HASHED, [source]))
    deciding = trained.settings.deciding().items()
    options = {k: v for k, v in deciding if Use.EVAL in keys[k].use and Use.PATH not in keys[k].use}
    digest = hashlib.sha256(repr((images, sorted(options.items()))).encode())
    for leaf in jax.tree.leaves(trained.variables):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def _outputs(
    arguments: Namespace, trained: Trained, identity: str, files: tuple[str, ...]
) -> Outputs:
    """The folder for the report. One that holds another evaluation's is never reused."""

    def holds_another(folder: Path) -> bool:
        path = folder / _SCORES
        return path.exists() and read_json(path).get("evaluation") != identity

    if arguments.out:
        outputs = Outputs(arguments.out, "eval")
        outputs.check(files)
        require(
            not holds_another(arguments.out),
            f"{arguments.out} holds the report of another evaluation; choose another --out",
        )
        return outputs
    keys = [name for name, key in declared_keys().items() if Use.NAMES_EVAL in key.use]
    changes = [arguments.overrides[key] for key in keys if arguments.overrides.get(key)]
    name = "-".join(["eval", *(Path(text.replace(":", "-")).stem for text in changes)])
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    choices = (Outputs(trained.folder / name, "eval") for name in names)
    return next(one for one in choices if not (one.foreign(files) or holds_another(one.folder)))
