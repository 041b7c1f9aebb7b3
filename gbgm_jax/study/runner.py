"""Runs a study."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm import tqdm

from gbgm_jax.data import Dataset
from gbgm_jax.errors import InputError, require, require_positive
from gbgm_jax.files import local_path, refuse_existing, write_atomically, write_json
from gbgm_jax.locks import BusyError, locked
from gbgm_jax.progress import say
from gbgm_jax.study.methods import method_configs
from gbgm_jax.study.plan import FORMAT_VERSION, RECORD, Run, plan_runs, saved_config
from gbgm_jax.study.reports import REPORT_FILES, write_reports
from gbgm_jax.study.summary import Summary, summarise
from gbgm_jax.tasks.resolving import resolve_config, with_absolute_paths
from gbgm_jax.tasks.splits import open_for
from gbgm_jax.train import train
from gbgm_jax.train.loop import DivergedError
from gbgm_jax.train.trainer import Trainer

_TIMED_CALLS = 3


def compare(
    config: ConfigDict,
    workdir: str | Path,
    *,
    shard: tuple[int, int] = (0, 1),
    report_only: bool = False,
) -> Summary:
    """Trains every method under every seed, skipping what has finished, and writes the report.

    With `shard=(i, n)`, it trains only every `n`th run from the `i`th, but reports on them all.
    """
    workdir, study = local_path(workdir), config.study
    require_positive("study.seeds", study.seeds)
    require(0 < study.confidence < 1, "study.confidence must be between 0 and 1")
    methods = method_configs(config)
    runs = plan_runs(methods, range(config.seed, config.seed + study.seeds), workdir)
    if (workdir / RECORD).exists():
        saved_config(workdir)
    else:
        require(not report_only, f"{workdir} is not a study folder")
        refuse_existing(workdir, REPORT_FILES)
    trainers = _build_trainers(methods)
    for run in runs:
        run.folder.check(run.config, trainers[run.method].dataset)
    workdir.mkdir(parents=True, exist_ok=True)
    settings = with_absolute_paths(config).to_dict()
    write_json(workdir / RECORD, {"format_version": FORMAT_VERSION, "config": settings})

    metric, resolved = trainers[runs[0].method].task.main_metric, resolve_config(config)

    def report() -> Summary:
        with locked(workdir / ".report.lock"):  # Shards may finish together.
            summary = summarise(resolved, metric, [run.outcome(metric) for run in runs])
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
            name = f"{run.method}, seed {run.config.seed}"
            say(f"run {done + 1} of {len(pending)}: {name}; about {left} left")
            started = time.perf_counter()
            train(run.config, run.folder.path, trainer)
            durations.append(time.perf_counter() - started)
        if run is not pending[-1] and run.method == runs[-1].method:
            report()
    return report()


def _build_trainers(methods: dict[str, ConfigDict]) -> dict[str, Trainer]:
    """All of them before any run, so that a mistake in the last method costs no time."""
    datasets: dict[str, Dataset] = {}
    trainers = {}
    for name, config in methods.items():
        key = json.dumps(config.data.to_dict())
        if key not in datasets:
            datasets[key] = open_for(config.data, config.task)
        try:
            trainers[name] = Trainer(config, datasets[key])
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
        say(f"{run.method}, seed {run.config.seed} failed: {reason}")
        run.folder.path.mkdir(parents=True, exist_ok=True)
        write_atomically(run.failure_file, reason.encode())
    else:
        run.failure_file.unlink(missing_ok=True)
        run.folder.checkpoints.keep_newest(1)
    finally:
        trainer.release_data()
