"""What `train` returns."""

import functools
from html import escape
from typing import TYPE_CHECKING, Any

from gbgm_jax.pictures.curves import learning_curves
from gbgm_jax.pictures.saving import as_html
from gbgm_jax.tasks import Metric
from gbgm_jax.train.metrics import read_rows
from gbgm_jax.train.run_folder import Result, RunFolder
from gbgm_jax.train.trained import Trained, load_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Finished(dict[str, Any]):
    """A finished run's `result`, as a dict. A notebook shows its scores and its curves.

    Args:
        result: What `result.json` holds.
        run: Its folder.
        metric: Its task's main score.
    """

    def __init__(self, result: Result, run: RunFolder, metric: Metric) -> None:
        super().__init__(result)
        self.folder, self._metric = run.path.absolute(), metric

    @functools.cached_property
    def model(self) -> Trained:
        """The trained model, whose `predict` takes arrays."""
        return load_run(self.folder)

    def curves(self) -> "Figure":
        """The loss and the score by epoch."""
        return learning_curves(
            {"": [read_rows(self.folder)]}, self._metric.name, self._metric.scale
        )

    def _repr_html_(self) -> str:
        names = "".join(f"<th>{escape(name)}</th>" for name in self["metrics"])
        scores = "".join(f"<td>{round(score, 4)}</td>" for score in self["metrics"].values())
        curves = as_html(self.curves(), "Loss and score by epoch")
        return f"<table><tr>{names}</tr><tr>{scores}</tr></table>{curves}"
