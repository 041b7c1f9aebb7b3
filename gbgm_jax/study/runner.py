"""`compare`: checks a study, runs any sweep, and then has it trained and reported."""

import copy
from collections.abc import Collection
from pathlib import Path

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import Settings, override, resolve
from gbgm_jax.config.settings import nested, refuse_idle
from gbgm_jax.data import DataOptions, Dataset
from gbgm_jax.data.memory import Data
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import local_path, write_json
from gbgm_jax.models.backbones.own import ModelFunction
from gbgm_jax.progress import say
from gbgm_jax.study import sweep
from gbgm_jax.study.checks import check_options, refuse_twins, refuse_unread
from gbgm_jax.study.methods import method_settings
from gbgm_jax.study.plan import FORMAT_VERSION, RECORD, all_runs, plan_runs, runs_of, saved_config
from gbgm_jax.study.reporting import (
    check_report_files,
    report,
    report_from_folder,
)
from gbgm_jax.study.summary import Summary
from gbgm_jax.study.training import train_runs
from gbgm_jax.train.as_begun import as_begun, with_warmup_as_begun
from gbgm_jax.train.origins import origins_of
from gbgm_jax.train.trainer import Trainer


def compare(
    config: ConfigDict,
    workdir: str | Path,
    *,
    data: Data = None,
    model: ModelFunction | None = None,
    shard: tuple[int, int] = (0, 1),
    report_only: bool = False,
    flags: Collection[str] = (),
) -> Summary:
    """Trains every method under every seed, skipping what has finished, and writes the report.

    Args:
        config: What the methods share. Its `study` section names them.
        workdir: The study's folder, which is made if need be.
        data: As for `train`, in place of `data.source`.
        model: As for `train`, in place of `model.name`.
        shard: `(i, n)` trains only every `n`th run from the `i`th, but reports on them all.
        report_only: Report on what has finished. That needs neither the data nor the weights.
        flags: The keys that were set for this study alone. One that no method reads is refused.

    Returns:
        Each method's scores and verdict, which a notebook shows. A shard that ends before the
        others have finished a sweep returns the sweep's.
    """
    workdir = local_path(workdir)
    if report_only:
        if model is not None:
            config = override(copy.deepcopy(config), {"model.name": models.register(model)})
        return report_from_folder(config, workdir)
    settings = resolve(config, data=data, model=model)
    require(settings.task_class.takes_steps, f"a {settings.task} has no training to compare")
    data = settings.in_memory
    methods = method_settings(settings)
    refuse_unread(settings, methods, flags)
    check_options(settings, shard)
    if sweep.needs_choosing(settings):
        chosen = sweep.earlier_choice(settings, workdir)
        if chosen is None:
            refuse_twins(methods)
            check_report_files(workdir)
            choosing = sweep.choosing_config(settings)
            say(f"choosing {settings.study.swept_key} on held-out training images")
            found = compare(choosing, workdir / sweep.FOLDER, data=data, shard=shard)
            if any(outcome.is_waiting for outcome in found.outcomes):
                return found
            chosen = sweep.best_values(settings, found)
            say("chose " + ", ".join(f"{value} for {name}" for name, value in chosen.items()))
        settings = resolve(
            override(copy.deepcopy(config), {"study.chosen": chosen}), data=data, model=model
        )
        methods = method_settings(settings)
    if settings.given["mask.prob"] is None:
        methods = {name: as_begun(m, runs_of(name, workdir)) for name, m in methods.items()}
    runs = all_runs(workdir)
    methods = {name: with_warmup_as_begun(m, runs, settings.chosen) for name, m in methods.items()}
    train_runs(settings, methods, _begin(settings, methods, workdir), workdir, shard)
    return report(settings, methods, workdir)


def _begin(settings: Settings, methods: dict[str, Settings], workdir: Path) -> dict[str, Trainer]:
    """Makes every check that can be made beforehand, and only then writes the study's record."""
    runs = plan_runs(settings, methods, settings.study.seeds, workdir)
    refuse_twins(methods, begun=[run.method for run in runs if run.folder.path.exists()])
    if (workdir / RECORD).exists():
        saved_config(workdir)
    check_report_files(workdir)
    for run in runs:
        for fix in run.outdated_by():
            raise InputError(
                f"{run.folder.path} is from before a fix to {fix}, and cannot be held against new "
                "runs; use another --workdir, or --report-only to read the study as it is"
            )
    early_rules = any(run.has_early_rules for run in all_runs(workdir))
    trainers = _build_trainers(methods, early_rules)
    holds_out = trainers[runs[0].method].dataset.holds_out or bool(settings.study.sweep)
    refuse_idle(settings.chosen, settings.data.idle_on(holds_out))
    classes = len(trainers[runs[0].method].dataset.class_names)
    origins = {name: origins_of(method, classes) for name, method in methods.items()}
    for run in runs:
        run.folder.check(run.settings, trainers[run.method].dataset, origins[run.method])
    if settings.metric.on_request:  # It refuses data that cannot give the score.
        trainers[runs[0].method].task.measuring(trainers[runs[0].method].dataset)
    for summary in dict.fromkeys(trainer.dataset.summary for trainer in trainers.values()):
        say(summary)
    workdir.mkdir(parents=True, exist_ok=True)
    stored = nested({**settings.given, "study.methods": ",".join(methods)})
    write_json(workdir / RECORD, {"format_version": FORMAT_VERSION, "config": stored})
    return trainers


def _build_trainers(methods: dict[str, Settings], early_rules: bool) -> dict[str, Trainer]:
    """All of them before any run, so that a mistake in the last method costs no time."""
    datasets: dict[DataOptions, Dataset] = {}
    trainers: dict[str, Trainer] = {}
    for name, settings in methods.items():
        if settings.data not in datasets:
            datasets[settings.data] = settings.open_dataset(early_rules)
        try:
            trainers[name] = Trainer(settings, datasets[settings.data])
            baseline = next(iter(trainers.values()))
            baseline.task.require_comparable(trainers[name].task)
        except InputError as error:
            raise InputError(f"method {name}: {error}") from error
    return trainers
