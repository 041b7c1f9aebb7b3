"""The training loop: steps, with logs, evaluations and checkpoints between them."""

import dataclasses
import math
import time
from statistics import median_low

import jax
import numpy as np

from gbgm_jax.config import Settings
from gbgm_jax.data import Dataset
from gbgm_jax.data.dataset import copies_in_words
from gbgm_jax.errors import InputError, Interrupted
from gbgm_jax.progress import progress_bar, say
from gbgm_jax.train.best import Best
from gbgm_jax.train.devices import from_all_hosts, is_lead_host
from gbgm_jax.train.interrupts import deferred_signals
from gbgm_jax.train.run_folder import Result
from gbgm_jax.train.step import State
from gbgm_jax.train.stepper import Metrics
from gbgm_jax.train.trainer import Trainer
from gbgm_jax.train.writer import Writer
from gbgm_jax.trees import HostArrays, Variables

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}, {rate_noinv_fmt}{postfix}"
_HOSTS_AGREE_EVERY = 10  # Steps between asking the other hosts whether they got a signal.


class DivergedError(InputError):
    """The loss, the weights or the last scores were not finite at a `step`."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"training diverged by step {step}: the loss or the weights are not finite. "
            "Any earlier checkpoint is kept; try a lower train.learning_rate"
        )


class Loop:
    """Takes the steps from `state` on. Only the lead host has a `writer`."""

    def __init__(
        self, settings: Settings, trainer: Trainer, writer: Writer | None, state: State
    ) -> None:
        self.settings, self.trainer, self.writer = settings, trainer, writer
        self.step = int(state.step)
        self.parameters = sum(leaf.size for leaf in jax.tree.leaves(state.variables["params"]))
        self.state: State = trainer.devices.replicate(state)
        self.pending: list[Metrics] = []  # Metrics of the steps since the last row.
        self.durations: list[float] = []
        self.last: tuple[dict[str, float], HostArrays] | None = None  # Scores and statistics.
        self.best: Best | None = None
        self.shown_score = ""
        self.clock = time.perf_counter()

    def announce(self, dataset: Dataset) -> None:
        if not is_lead_host():
            return
        settings, trainer = self.settings, self.trainer
        wrapped = " with MaskAnyNet" if settings.model.maskanynet.enabled else ""
        parts = [
            f"{settings.model.name}{wrapped} ({self.parameters:,} parameters)",
            f"mask {settings.mask.name}",
            f"{trainer.devices.total} x {jax.local_devices()[0].device_kind} in {trainer.dtype}",
        ]
        if trainer.steps:
            rate = f"at a rate of {settings.train.learning_rate:.3g}"
            warmup = f" after {trainer.warmup:,} of warm-up" if trainer.warmup else ""
            parts.append(f"{trainer.steps:,} steps {rate}{warmup}")
        if self.step:
            parts.append(f"resuming at {self.step:,}")
        say(", ".join(parts))
        if dataset.is_hashed_whole and dataset.copies:
            say(copies_in_words(dataset.copies))

    def finish(self) -> tuple[Result, HostArrays]:
        """The run's result, and the statistics that its scores come from."""
        if self.step == 0 and (not self.trainer.steps or self.trainer.task.starts_trained()):
            self.write(self.evaluate())
        if self.trainer.steps:
            self.run_steps()
        else:
            self.save()
            if self.writer:
                self.writer.wait()
        scores, statistics = self.last or self.scored(self.state.scored)
        result = {"step": self.step, "metrics": scores, "parameters": self.parameters}
        if self.best:
            result |= {"best_step": int(self.best.step), "last_metrics": scores}
            if self.best.step < self.step:
                variables = self.trainer.devices.replicate(self.best.variables)
                result["metrics"], statistics = self.scored(variables)
        return result, statistics

    def scored(self, replicated: Variables) -> tuple[dict[str, float], HostArrays]:
        statistics = self.trainer.evaluator(replicated)
        return self.trainer.task.summarise(statistics), statistics

    def run_steps(self) -> None:
        trainer, size = self.trainer, self.settings.train.batch_size
        steps = range(self.step, trainer.steps)
        calls = trainer.stepper.calls(self.settings.seed, steps, lambda done: any(self.due(done)))
        self.bar = progress_bar(
            "training",
            total=trainer.steps * size,
            initial=self.step * size,
            unit="img",
            bar_format=_BAR,
            disable=not is_lead_host(),
        )
        self.clock = time.perf_counter()
        in_flight = None
        with self.bar, deferred_signals() as signals:
            for count, arguments in calls:
                self.state, metrics = trainer.stepper.program(self.state, *arguments)
                self.step += count
                # Reading the previous call's metrics keeps the devices busy, and one call ahead.
                self.collect(in_flight)
                in_flight = metrics, count
                stop = self.agreed_signal(signals, count)
                logging, scoring, saving = self.due(self.step)
                if logging or saving or stop:
                    self.collect(in_flight)
                    in_flight = None
                    self.pause(logging, scoring, saving or bool(stop))
                self.bar.update(size * count)
                last = self.step == trainer.steps
                if self.writer and (stop or last):  # While a second signal can do no harm.
                    self.writer.wait()
                if last:  # A signal during the last scoring counts too.
                    stop = self.agreed_signal(signals, count)
                if stop:
                    raise Interrupted(self.step, stop)

    def collect(self, call: tuple[Metrics, int] | None) -> None:
        if call is None:
            return
        metrics, count = call
        steps = self.trainer.stepper.by_step(metrics, count)
        self.pending += steps
        before, self.clock = self.clock, time.perf_counter()
        self.durations += [(self.clock - before) / count] * count
        if not all(np.isfinite(step["loss"]) for step in steps):
            raise DivergedError(self.step)

    def agreed_signal(self, signals: list[int], just_taken: int) -> int:
        """The signal on which all hosts stop, or 0."""
        asking = self.step % _HOSTS_AGREE_EVERY < just_taken or self.step == self.trainer.steps
        if jax.process_count() > 1 and not asking:
            return 0
        return int(from_all_hosts(np.int32(max(signals, default=0))).max())

    def due(self, done: int) -> tuple[bool, bool, bool]:
        """Whether to log, to evaluate and to save once `done` steps are taken."""
        train, last = self.settings.train, done == self.trainer.steps
        scoring = self.ends(train.eval_every_epochs, done)
        logging = scoring or done % train.log_every == 0 or (train.keep_best and self.ends(1, done))
        return logging, scoring, last or done % train.checkpoint_every == 0

    def ends(self, epochs: float, done: int) -> bool:
        """Whether the run, or a period of so many `epochs`, ends once `done` steps are taken."""
        period = epochs * self.trainer.steps_per_epoch
        return done == self.trainer.steps or (period > 0 and done // period > (done - 1) // period)

    def pause(self, logging: bool, scoring: bool, saving: bool) -> None:
        # The row comes before the checkpoint: a resume drops extra rows but cannot redo lost ones.
        if logging:
            self.write(self.training_row() | (self.evaluate() if scoring else {}) | self.choose())
        if saving:
            self.save()
        self.clock = time.perf_counter()

    def training_row(self) -> dict[str, float]:
        steps, durations, self.pending, self.durations = self.pending, self.durations, [], []
        row = {f"train/{k}": float(np.mean([step[k] for step in steps])) for k in steps[0]}
        return row | {
            "epoch": self.step / self.trainer.steps_per_epoch,
            "learning_rate": float(self.trainer.schedule(self.step - 1)),
            "images_per_second": self.settings.train.batch_size / float(np.mean(durations)),
            "step_seconds": median_low(durations),  # Free of compiling, unlike the mean.
        }

    def evaluate(self) -> dict[str, float]:
        scores, statistics = self.scored(self.state.scored)
        if self.step == self.trainer.steps:
            if not all(math.isfinite(value) for value in scores.values()):
                raise DivergedError(self.step)
            self.last = scores, statistics
        return {f"eval/{name}": value for name, value in scores.items() if math.isfinite(value)}

    def choose(self) -> dict[str, float]:
        """At an epoch's end, keeps the weights if they are the best so far. Returns their score."""
        trainer, metric = self.trainer, self.trainer.task.metric
        if not (trainer.chooser and self.ends(1, self.step)):
            return {}
        score = trainer.task.summarise(trainer.chooser(self.state.scored))[metric.name]
        if not math.isfinite(score):
            return {}
        if self.best is None or metric.sign * score > metric.sign * self.best.score:
            variables = trainer.devices.unreplicate(self.state.scored)
            self.best = Best(np.int32(self.step), np.float64(score), variables)
            if self.writer:
                self.writer.save_best(self.best)
        return {f"choice/{metric.name}": score}

    def write(self, row: dict[str, float]) -> None:
        if not self.writer:
            return
        self.writer.log(self.step, row)
        main = f"eval/{self.trainer.task.metric.name}"
        if main in row:
            self.shown_score = f", {main} {row[main]:.4f}"
        if "train/loss" in row:
            text = f"loss {row['train/loss']:.3f}{self.shown_score}"
            self.bar.set_postfix_str(text, refresh=False)
        elif main in row and self.trainer.steps:
            say(f"before training{self.shown_score}")

    def save(self) -> None:
        state = self.trainer.devices.unreplicate(self.state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise DivergedError(self.step)
        if self.step == self.trainer.steps:
            state = dataclasses.replace(state, optimizer=None)
        if self.writer:
            self.writer.save(self.step, state)
