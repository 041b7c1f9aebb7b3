"""Runs a study."""

import contextlib
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from gbgm_jax.config import Settings, resolve
from gbgm_jax.config.reading import portable_values
from gbgm_jax.config.settings import nested, refuse_idle
from gbgm_jax.data import DataOptions, Dataset
from gbgm_jax.errors import InputError
from gbgm_jax.files import local_path, write_atomically, write_json
from gbgm_jax.locks import BusyError
from gbgm_jax.progress import say
from gbgm_jax.study.methods import method_settings, refuse_twins, refuse_unread
from gbgm_jax.study.plan import FORMAT_VERSION, RECORD, Run, plan_runs, runs_of, saved_config
from gbgm_jax.study.reporting import check_report_files, report, report_from_folder
from gbgm_jax.study.summary import Summary
from gbgm_jax.train.loop import DivergedError, finish_run
from gbgm_jax.train.origins import origins_of
from gbgm_jax.train.run_folder import RunFolder, as_begun
from gbgm_jax.train.trainer import Trainer

_TIMED_CALLS = 3


def compare(
    config: ConfigDict,
    workdir: str | Path,
    *,
    shard: tuple[int, int] = (0, 1),
    report_only: bool = False,
    flags: Collection[str] = (),
) -> Summary:
    """Trains every method under every seed, skipping what has finished, and writes the report.

    Args:
        config: What the methods share. Its `study` section names them.
        workdir: The study's folder, which is made if need be.
        shard: `(i, n)` trains only every `n`th run from the `i`th, but reports on them all.
        report_only: Report on what has finished. That needs neither the data nor the weights.
        flags: The keys that were set for this study alone. One that no method reads is refused.

    Returns:
        Each method's scores and verdict.
    """
    workdir = local_path(workdir)
    if report_only:
        return report_from_folder(config, workdir)
    settings, given = resolve(config), portable_values(config)
    methods = method_settings(settings, given)
    refuse_unread(settings, methods, flags)
    if given["mask.prob"] is None:
        methods = {name: as_begun(m, runs_of(name, workdir)) for name, m in methods.items()}
    runs = plan_runs(methods, range(settings.seed, settings.seed + settings.study.seeds), workdir)
    refuse_twins(methods, begun=[run.method for run in runs if run.folder.path.exists()])
    if (workdir / RECORD).exists():
        saved_config(workdir)
    check_report_files(workdir)
    early_rules = any(RunFolder(path).has_early_rules for path in workdir.glob("runs/*/seed-*"))
    trainers = _build_trainers(methods, early_rules)
    drawn_split = trainers[runs[0].method].dataset.drawn_split
    refuse_idle(settings.chosen, settings.data.idle_on(drawn_split))
    origins = {name: origins_of(method) for name, method in methods.items()}
    for run in runs:
        run.folder.check(run.settings, trainers[run.method].dataset, origins[run.method])
    for summary in dict.fromkeys(trainer.dataset.summary for trainer in trainers.values()):
        say(summary)
    workdir.mkdir(parents=True, exist_ok=True)
    stored = nested(given | {"study.methods": ",".join(methods)})
    write_json(workdir / RECORD, {"format_version": FORMAT_VERSION, "config": stored})

    mine = runs[shard[0] :: shard[1]]
    pending = [run for run in mine if run.folder.result() is None]
    durations: list[float] = []
    for done, run in enumerate(pending):
        trainer = trainers[run.method]
        with _failure_recorded(run, trainer):
            each = float(np.median(durations)) if durations else _estimate(trainer)
            left = tqdm.format_interval(each * (len(pending) - done))
            name = f"{run.method}, seed {run.settings.seed}"
            say(f"run {done + 1} of {len(pending)}: {name}; about {left} left")
            started = time.perf_counter()
            finish_run(run.settings, run.folder, trainer.dataset, trainer)
            durations.append(time.perf_counter() - started)
        if run is not pending[-1] and run.method == runs[-1].method:
            report(settings, runs, workdir)
    return report(settings, runs, workdir)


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


def _estimate(trainer: Trainer) -> float:
    """The seconds that a run's steps take, from a few of them. The run reuses what they compile."""
    state, times = trainer.devices.replicate(trainer.initial_state(0)), []
    stepper = trainer.stepper
    for _, arguments in stepper.calls(0, range((1 + _TIMED_CALLS) * stepper.most)):
        state, _ = jax.block_until_ready(stepper.program(state, *arguments))
        times.append(time.perf_counter())
    return float(np.median(np.diff(times))) * trainer.steps / stepper.most


@contextlib.contextmanager
def _failure_recorded(run: Run, trainer: Trainer) -> Iterator[None]:
    """A run that fails by itself is recorded. Bad data or a full disk would fail them all."""
    try:
        yield
    except BusyError as busy:
        say(f"{busy}; passing over it")
    except (DivergedError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).partition("\n")[0]
        say(f"{run.method}, seed {run.settings.seed} failed: {reason}")
        run.folder.path.mkdir(parents=True, exist_ok=True)
        write_atomically(run.failure_file, reason.encode())
    else:
        run.failure_file.unlink(missing_ok=True)
        run.folder.checkpoints.keep_newest(1)
    finally:
        trainer.release_data()
