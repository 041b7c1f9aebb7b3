"""A task from outside the package, as a config file: one number for each image of a CSV."""

import csv
import dataclasses
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax import models, tasks
from gbgm_jax.config import base_config
from gbgm_jax.data import FileSource
from gbgm_jax.errors import require_positive
from gbgm_jax.options import option


class Measurements(FileSource):
    def read(self, index, at_least=None):
        return super().read(index, at_least)[0], self.labels[index]


@dataclasses.dataclass(frozen=True)
class RegressionOptions(tasks.TaskOptions):
    delta: float = option(1.0, require_positive)
    """Where Huber's loss turns from a square into a line."""


class Regression(tasks.ResizingTask):
    options_class = RegressionOptions
    metric = tasks.Metric("error", unit="cm", higher_is_better=False)

    @staticmethod
    def list_splits(options, class_names):
        table = Path(options.source)
        paths, values = zip(*csv.reader(table.read_text().splitlines()), strict=True)
        return {"train": Measurements(str(table.parent), paths, np.array(values, np.float32))}, ()

    def create_network(self, name, **options):
        return models.create(name, 1, **options)

    def example(self, source, index, rng):
        image, value = source.read(index)
        return {"image": self.resizer(image, rng), "value": np.float32(value)}

    def loss(self, variables, inputs, dropout_key):
        guesses, state = self.apply_to_masked(variables, inputs, dropout_key)
        losses = optax.huber_loss(guesses[:, 0], inputs["value"], delta=self.options.delta)
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        return tasks.Loss(losses.sum(), jnp.float32(len(losses)), metrics, state)

    def statistics(self, variables, batch):
        guesses = self.apply_to_images(variables, batch["image"])
        return {"value": batch["value"], "guess": guesses[:, 0]}

    def summarise(self, statistics):
        errors = np.abs(statistics["guess"] - statistics["value"])
        return {"error": float(errors.mean()), "count": len(errors)}

    def predict(self, job):
        rows = job.statistics(self.examples_of(FileSource.unlabelled(job.paths)))
        guesses = [f"{row['guess']:.2f}" for row in rows]
        job.print_table(("path", "value"), zip(job.paths, guesses, strict=True))


tasks.TASKS["regression"] = Regression


def get_config():
    config = base_config()
    config.task = "regression"
    config.regression.delta = 2.0
    return config
