"""What a study computes once for each finished run, so that a report needs no data or weights."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np

from gbgm_jax.errors import InputError
from gbgm_jax.files import read_arrays, write_arrays
from gbgm_jax.streams import Stream
from gbgm_jax.tasks import Metric, Task
from gbgm_jax.train.run_folder import RunFolder
from gbgm_jax.train.trained import scored_weights
from gbgm_jax.train.trainer import Trainer
from gbgm_jax.trees import HostArrays

_FILE = "assessment.npz"
_DRAWS = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    """A run's scores, and how they vary with the evaluation images.

    Attributes:
        scores: By name.
        resampled: Each score on the same draws of images as in every other run; NaN in a draw that
            cannot give it.
        units: For each image, the number of the group with which it is drawn.
        by_class: From `Task.class_scores`.
        degraded: Whether the scores include those on degraded images.
    """

    scores: Mapping[str, float]
    resampled: Mapping[str, np.ndarray]
    units: np.ndarray
    by_class: np.ndarray
    degraded: bool = False

    @classmethod
    def read(cls, run: RunFolder) -> "Assessment | None":
        """What `run` has stored, if anything."""
        if not (run.path / _FILE).exists():
            return None
        arrays = read_arrays(run.path / _FILE)
        names = arrays["names"].tolist()
        scores = dict(zip(names, arrays["scores"].tolist(), strict=True))
        resampled = dict(zip(names, arrays["resampled"], strict=True))
        return cls(scores, resampled, arrays["units"], arrays["by_class"], bool(arrays["degraded"]))

    def write(self, run: RunFolder) -> None:
        """Stores it in `run`."""
        arrays = vars(self) | {
            "names": list(self.scores),
            "scores": list(self.scores.values()),
            "resampled": [self.resampled[name] for name in self.scores],
        }
        write_arrays(run.path / _FILE, arrays)


def assessment_of(task: Task, per_image: HostArrays, units: np.ndarray) -> Assessment:
    """Scores `per_image`, and again on draws of its `units` with replacement."""
    scores, count = task.scores_of(per_image), units.max() + 1
    resampled = {name: np.full(_DRAWS, np.nan) for name in scores}
    for draw in range(_DRAWS):
        drawn = Stream.RESAMPLING.generator(0, draw).integers(count, size=count)
        rows = np.repeat(np.arange(len(units)), np.bincount(drawn, minlength=count)[units])
        with contextlib.suppress(InputError):  # The draw may hold no box, or no labelled pixel.
            for name, score in task.scores_of({k: a[rows] for k, a in per_image.items()}).items():
                resampled[name][draw] = score
    return Assessment(scores, resampled, units, task.class_scores(per_image))


def assess(run: RunFolder, trainer: Trainer, robustness: bool, metric: Metric) -> None:
    """Brings a finished run's assessment up to date, and runs its model again only if it must.

    Args:
        run: Its folder.
        trainer: Built from its settings.
        robustness: Whether to score it on degraded images too.
        metric: The study's score, which may be one that is measured only on request.
    """
    task, dataset = trainer.task, trainer.dataset
    units = np.unique(dataset.groups_of(dataset.eval), return_inverse=True)[1]
    earlier, per_image = Assessment.read(run), run.per_image()
    degraded = bool(earlier and earlier.degraded and per_image)
    to_measure = metric.on_request and not (earlier and metric.name in earlier.scores)
    if earlier and not to_measure and degraded >= robustness and _has_units(earlier, units):
        return
    with run.locked():
        if not per_image or to_measure or robustness > degraded:
            weights = scored_weights(run)[1]
            variables = trainer.devices.replicate(weights)
            per_image = per_image or task.per_image(trainer.evaluator(variables))
            if robustness:
                per_image |= task.robustness(trainer.evaluator.degraded(variables))
            if to_measure:
                per_image |= task.measuring(dataset)(weights)
            run.write_per_image(per_image, dataset.eval)
        if not len(units):
            units = np.arange(len(next(iter(per_image.values()))))
        found = assessment_of(task, per_image, units)
        dataclasses.replace(found, degraded=degraded or robustness).write(run)


def _has_units(assessment: Assessment, units: np.ndarray) -> bool:
    """A table's groups may have changed since. Without groups, each image is a unit."""
    wanted = units if len(units) else np.arange(len(assessment.units))
    return np.array_equal(assessment.units, wanted)
