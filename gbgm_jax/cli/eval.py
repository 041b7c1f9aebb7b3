"""`gbgm eval`."""

import dataclasses
from argparse import Namespace
from pathlib import Path

from gbgm_jax.cli.options import evaluator, format_scores, trained_model
from gbgm_jax.config.settings import declared_keys
from gbgm_jax.data.evaluation import open_evaluation
from gbgm_jax.errors import require
from gbgm_jax.files import claim_folder, write_json
from gbgm_jax.options import Use

_SCORES = "metrics.json"


def run(arguments: Namespace) -> None:
    """Scores a trained model, and writes the task's tables."""
    trained = trained_model(arguments, Use.EVAL)
    task, data = trained.task, trained.settings.data
    elsewhere = "data.source" in arguments.overrides
    require(trained.run or elsewhere, "say which images to score, with --config.data.source=DIR")
    held_out = trained.run.held_out() if trained.run else []
    require(
        held_out or arguments.overrides.get("data.eval_split") != "holdout",
        "data.eval_split=holdout needs a run that held images out",
    )
    if elsewhere or "data.eval_split" in arguments.overrides:
        data = dataclasses.replace(data, tuning=False)
    source = open_evaluation(
        data,
        trained.class_names,
        lister=task.list_splits,
        labelled=task.labelled,
        by_name=trained.named,
        held_out=held_out,
        trained_on=not elsewhere,
    )
    folder = arguments.out or trained.folder / _name(arguments)
    claim_folder(folder, "eval", (_SCORES, *task.report_files))
    score, variables = evaluator(trained, task.examples_of(source))
    statistics = score(variables)
    scores = task.summarise(statistics)
    write_json(folder / _SCORES, {"step": trained.step, "source": data.source, "metrics": scores})
    task.write_report(folder, statistics, source)
    print(f"{folder}: {format_scores(scores, task.options)}")


def _name(arguments: Namespace) -> str:
    """Another test gets a folder of its own, so that the run's own report stays."""
    keys = [name for name, key in declared_keys().items() if Use.NAMES_EVAL in key.use]
    changes = [arguments.overrides[key] for key in keys if arguments.overrides.get(key)]
    return "-".join(["eval", *(Path(text.replace(":", "-")).stem for text in changes)])
