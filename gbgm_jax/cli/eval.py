"""`gbgm eval`."""

from argparse import Namespace
from pathlib import Path

from gbgm_jax.cli.options import evaluator, format_scores, trained_model
from gbgm_jax.data.evaluation import open_evaluation
from gbgm_jax.errors import require
from gbgm_jax.files import claim_folder
from gbgm_jax.tasks.classification.report import REPORT_FILES, write_report
from gbgm_jax.tasks.splits import list_splits

_SETTABLE = (
    "data.source",
    "data.tfds_dir",
    "data.eval_split",
    "data.eval_limit",
    "data.skip_unreadable",
    "data.ignore_zero",
    *("reconstruction.eval_mask", "reconstruction.eval_ratio", "segmentation.eval_size"),
    *(
        "detection.nms_iou",
        "detection.max_detections",
        "tampering.eval_size",
        "tampering.eval_passes",
    ),
    *("reconstruction.lpips", "reconstruction.lpips_trunk"),
)


def run(arguments: Namespace) -> None:
    trained = trained_model(arguments, _SETTABLE)
    data = trained.config.data
    elsewhere = "data.source" in arguments.overrides
    require(trained.run or elsewhere, "say which images to score, with --config.data.source=DIR")
    held_out = trained.run.held_out() if trained.run else []
    require(
        held_out or arguments.overrides.get("data.eval_split") != "holdout",
        "data.eval_split=holdout needs a run that held images out",
    )
    if elsewhere or "data.eval_split" in arguments.overrides:
        data.tuning = False
    source = open_evaluation(
        data,
        trained.class_names,
        lister=lambda options, names: list_splits(options, trained.config.task, names),
        labelled=trained.config.task != "reconstruction",
        by_name=trained.named,
        held_out=held_out,
        trained_on=not elsewhere,
    )
    folder = arguments.out or trained.folder / _name(arguments)
    claim_folder(folder, "eval", REPORT_FILES)
    score, variables = evaluator(trained, trained.task.examples_of(source))
    statistics = score(variables)
    scores = trained.task.summarise(statistics)
    summary = {"step": trained.step, "source": data.source, "metrics": scores}
    write_report(folder, trained.config.task, summary, statistics, source, trained.class_names)
    print(f"{folder}: {format_scores(scores)}")


def _name(arguments: Namespace) -> str:
    """Other data get a folder of their own, so that the run's own report stays."""
    keys = ("data.source", "data.eval_split", "reconstruction.eval_mask")
    changes = (arguments.overrides.get(key) for key in keys)
    return "-".join(["eval", *(Path(text.replace(":", "-")).stem for text in changes if text)])
