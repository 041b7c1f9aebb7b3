"""Multi-label classification as a task."""

from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax.data import DataOptions, Source, Splits
from gbgm_jax.data.layouts.label_sets import open_label_sets
from gbgm_jax.data.sources import names_of
from gbgm_jax.errors import require
from gbgm_jax.tasks.commands import write_columns
from gbgm_jax.tasks.labelling import LabellingTask
from gbgm_jax.tasks.multilabel import scores
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables


class Multilabel(LabellingTask):
    """A yes or no for each class and image."""

    metric = Metric("map")
    other_metrics = (
        *(Metric("macro_f1"), Metric("micro_f1")),
        Metric("loss", unit="nats", higher_is_better=False),
    )
    report_files = ("per_class.csv", "predictions.csv")

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits:
        path = Path(options.source).expanduser()
        require(path.is_file(), f"several labels to an image need a CSV, which {path} is not")
        options.require_a_plain_table()
        return open_label_sets(path, class_names)

    @staticmethod
    def classes_in(label: np.ndarray) -> list[int]:
        return np.flatnonzero(label).tolist()

    def example(self, source: Source, index: int, rng: np.random.Generator | None) -> HostArrays:
        image, label = source.read(index, self.resizer.source_side)
        if np.ndim(label) == 0:  # Arrays may have one class for each image after all.
            label = np.arange(self.model.num_classes) == label
        return {"image": self.resizer(image, rng), "label": np.asarray(label, np.uint8)}

    def activation(self, logits: jax.Array) -> jax.Array:
        return jax.nn.sigmoid(logits)

    def shares(self, labels: jax.Array) -> jax.Array:
        return labels.astype(jnp.float32)

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        logits, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        targets = inputs.get("shares", self.shares(inputs["label"]))
        total = optax.sigmoid_binary_cross_entropy(logits, targets).mean(1).sum()
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(total, jnp.float32(len(logits)), metrics, model_state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        logits = self.apply_to_images(variables, batch["image"])
        losses = optax.sigmoid_binary_cross_entropy(logits, self.shares(batch["label"]))
        return {"label": batch["label"], "chances": self.activation(logits), "loss": losses.mean(1)}

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        return scores.summarise(statistics)

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        return scores.by_class(per_image)["average_precision"]

    def decided(self, chances: np.ndarray) -> np.ndarray:
        return chances >= scores.THRESHOLD

    def shown_classes(self, chances: np.ndarray) -> int:
        # An image with no likely class still gets a row, whose probability says so.
        return max(1, int(self.decided(chances).sum()))

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        columns = {"class": self.class_names, **scores.by_class(statistics)}
        write_columns(folder / "per_class.csv", columns)
        by_image = {
            "path": names_of(source),
            "labels": map(self._listed, statistics["label"]),
            "predicted": map(self._listed, self.decided(statistics["chances"])),
        }
        write_columns(folder / "predictions.csv", by_image)

    def preview_captions(self, batch: HostArrays, names: list[str]) -> list[str]:
        return list(map(self._listed, batch["label"]))

    def _listed(self, present: np.ndarray) -> str:
        return ";".join(self.class_names[number] for number in self.classes_in(present))
