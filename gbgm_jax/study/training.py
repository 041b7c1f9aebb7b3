"""Trains and assesses a study's runs, one after another."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from tqdm import tqdm

from gbgm_jax.config import Settings
from gbgm_jax.files import write_atomically
from gbgm_jax.locks import BusyError
from gbgm_jax.progress import say
from gbgm_jax.study.assessment import assess
from gbgm_jax.study.inputs import draw_inputs
from gbgm_jax.study.plan import Run, plan_runs
from gbgm_jax.study.precision import planned_runs
from gbgm_jax.study.reporting import (
    report,
    require_measured,
)
from gbgm_jax.train.launch import finish_run
from gbgm_jax.train.loop import DivergedError
from gbgm_jax.train.origins import origins_of
from gbgm_jax.train.trainer import Trainer

_TIMED_CALLS = 3


def train_runs(
    settings: Settings,
    methods: dict[str, Settings],
    trainers: dict[str, Trainer],
    workdir: Path,
    shard: tuple[int, int],
) -> None:
    """Trains and assesses this shard's runs, and any that a precision then asks for.

    Args:
        settings: The study's.
        methods: Each method's settings.
        trainers: Each method's trainer.
        workdir: The study's folder.
        shard: As for `compare`.
    """
    metric, last_method = settings.metric, list(methods)[-1]
    robustness = settings.study.robustness and settings.task_class.has_robustness()
    durations: list[float] = []
    for trainer in trainers.values():
        trainer.expect_further_runs()
    resident = sum(feed.resident_bytes for one in trainers.values() for feed in one.feeds)
    runs = plan_runs(settings, methods, settings.study.seeds, workdir)
    handled = 0
    while mine := runs[handled:][shard[0] :: shard[1]]:
        pending = [run for run in mine if run.folder.result() is None]
        for run in mine:
            trainer = trainers[run.method]
            with _failure_recorded(run):
                if run in pending:
                    _train_one(run, trainer, pending, durations)
                elif handled:  # `_begin` has not seen this seed.
                    origins = origins_of(run.settings, len(trainer.dataset.class_names))
                    run.folder.check(run.settings, trainer.dataset, origins)
                assess(run.folder, trainer, robustness or metric.degraded, metric)
                require_measured(metric.name, [run])
                draw_inputs(run, settings.seed, trainer)
            if resident > settings.data.resident_mb << 20:  # The methods' sets cannot all stay.
                for feed in trainer.feeds:
                    feed.release()
            if run in pending[:-1] and run.method == last_method:
                report(settings, methods, workdir)
        handled, (runs, _) = len(runs), planned_runs(settings, methods, workdir)
        if runs[handled:]:
            report(settings, methods, workdir)
            say(f"adding a seed, for a precision of {metric.in_words(settings.study.precision)}")


def _train_one(run: Run, trainer: Trainer, pending: list[Run], durations: list[float]) -> None:
    done = pending.index(run)
    each = float(np.median(durations)) if durations else _estimate(trainer)
    left = tqdm.format_interval(each * (len(pending) - done))
    name = f"{run.method}, seed {run.settings.seed}"
    say(f"run {done + 1} of {len(pending)}: {name}; about {left} left")
    started = time.perf_counter()
    finish_run(run.settings, run.folder, trainer.dataset, trainer)
    durations.append(time.perf_counter() - started)


def _estimate(trainer: Trainer) -> float:
    """The seconds that a run's steps take, from a few of them. The run reuses what they compile."""
    state, times = trainer.devices.replicate(trainer.initial_state(0)), []
    stepper = trainer.stepper
    for _, arguments in stepper.calls(0, range((1 + _TIMED_CALLS) * stepper.most)):
        state, _ = jax.block_until_ready(stepper.program(state, *arguments))
        times.append(time.perf_counter())
    return float(np.median(np.diff(times))) * trainer.steps / stepper.most


@contextlib.contextmanager
def _failure_recorded(run: Run) -> Iterator[None]:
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
