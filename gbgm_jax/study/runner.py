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
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import local_path, refuse_existing, write_atomically, write_json
from gbgm_jax.locks import BusyError, locked
from gbgm_jax.progress import say
from gbgm_jax.study.methods import method_settings, refuse_twins, refuse_unread
from gbgm_jax.study.plan import FORMAT_VERSION, RECORD, Run, plan_runs, saved_config
from gbgm_jax.study.reports import REPORT_FILES, write_reports
from gbgm_jax.study.summary import Summary, summarise
from gbgm_jax.train.loop import DivergedError, finish_run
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
        report_only: Train nothing, and report on what has finished.
        flags: The keys that were set for this study alone. One that no method reads is refused.

    Returns:
        Each method's scores and verdict.
    """
    workdir, settings, given = local_path(workdir), resolve(config), portable_values(config)
    methods = method_settings(settings, given)
    refuse_unread(settings, methods, flags)
    runs = plan_runs(methods, range(settings.seed, settings.seed + settings.study.seeds), workdir)
    refuse_twins(methods, begun=[run.method for run in runs if run.folder.path.exists()])
    if (workdir / RECORD).exists():
        saved_config(workdir)
    else:
        require(not report_only, f"{workdir} is not a study folder")
        refuse_existing(workdir, REPORT_FILES)
    trainers = _build_trainers(methods)
    drawn_split = trainers[runs[0].method].dataset.drawn_split
    refuse_idle(settings.chosen, settings.data.idle_on(drawn_split))
    for run in runs:
        run.folder.check(run.settings, trainers[run.method].dataset)
    workdir.mkdir(parents=True, exist_ok=True)
    write_json(workdir / RECORD, {"format_version": FORMAT_VERSION, "config": nested(given)})

    def report() -> Summary:
        with locked(workdir / ".report.lock"):  # Shards may finish together.
            metric = settings.task_class.metric.name
            summary = summarise(settings, [run.outcome(metric) for run in runs])
            write_reports(workdir, summary)
        return summary

    mine = [] if report_only else runs[shard[0] :: shard[1]]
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
            report()
    return report()


def _build_trainers(methods: dict[str, Settings]) -> dict[str, Trainer]:
    """All of them before any run, so that a mistake in the last method costs no time."""
    datasets: dict[DataOptions, Dataset] = {}
    trainers: dict[str, Trainer] = {}
    for name, settings in methods.items():
        if settings.data not in datasets:
            datasets[settings.data] = settings.open_dataset()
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
