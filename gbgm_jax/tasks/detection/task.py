"""Detection as a task: its loss, and boxes in each image's own coordinates."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax import models
from gbgm_jax.augment.geometry import move_boxes
from gbgm_jax.data import DataOptions, Dataset, Examples, FileSource, Source, Splits
from gbgm_jax.data.datasets import is_tfds, tfds_layouts
from gbgm_jax.data.layouts import kinds
from gbgm_jax.data.layouts.box_folders import list_box_folders
from gbgm_jax.data.layouts.boxes import Objects, coco_details
from gbgm_jax.data.scenes import open_scenes
from gbgm_jax.data.sources import SAMPLE_CLASSES
from gbgm_jax.models.heads.detectors import RTDetr
from gbgm_jax.models.heads.detectors.boxes import area, suppress, to_centres
from gbgm_jax.models.layers.device_axis import most_over_devices
from gbgm_jax.options import Value, Values
from gbgm_jax.progress import say
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.detection import detr_loss, predictions, report, scores
from gbgm_jax.tasks.detection.coco_figures import coco_figures
from gbgm_jax.tasks.detection.examples import BoxExamples
from gbgm_jax.tasks.detection.mosaic import LEAST_VISIBLE, Framing
from gbgm_jax.tasks.detection.options import DetectionOptions
from gbgm_jax.tasks.detection.yolo_loss import yolo_loss
from gbgm_jax.tasks.image_task import ImageTask
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables

_CANDIDATES = 30_000  # The most boxes that suppression chooses among.


class Detection(ImageTask):
    """Boxes with classes."""

    model: models.Detector
    options: DetectionOptions
    options_class = DetectionOptions
    metric = Metric("map50")
    other_metrics = tuple(map(Metric, scores.SCORES[1:]))
    takes = ("data.resize",)
    crops = ("pad", "scaled", "none")
    for_hub_weights: ClassVar[Values] = {"train.batch_size": 8}
    report_files = report.FILES
    predict_flags = ("out",)
    reads = kinds.BOXES
    suggested_config = "finetune_detector"
    counted = "Boxes"

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits:
        if options.source == "sample":
            return open_scenes(boxes=True), SAMPLE_CLASSES
        if is_tfds(options.source):
            return tfds_layouts().list_tfds_boxes(options, class_names)
        return list_box_folders(options, class_names)

    @staticmethod
    def classes_in(label: Objects) -> list[int]:
        return np.sort(label.classes).tolist()

    def create_network(self, name: str, **options: Value) -> models.Detector:
        return models.create_detector(name, len(self.class_names), **options)

    @property
    def _boxes(self) -> BoxExamples:
        data, scale = self.settings.data, self.settings.augment.scale_for("scaled")
        squash = data.resize == "squash"
        framing = Framing(
            data.image_size, self.augmentation.fill, squash, data.interpolation, scale
        )
        return BoxExamples(framing, self.options)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        return self._boxes.for_training(dataset.train), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return self._boxes.for_scoring(source)

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        side = len(example["image"])
        rows, cols = jnp.indices((side, side), sparse=True)
        left, top, right, bottom = example["windows"].T[..., None, None]
        inside = ((rows >= top) & (rows < bottom) & (cols >= left) & (cols < right)).any(0)
        valid = self.augmentation.follow(augment_key, inside[..., None].astype(jnp.uint8))[..., 0]
        image = self.augmentation(augment_key, example["image"])[0]
        boxes = example["boxes"]
        for matrix in self.augmentation.matrices(augment_key, side, side):
            boxes = move_boxes(boxes, matrix, side, side)
        kept = (example["classes"] >= 0) & (area(boxes) > LEAST_VISIBLE * area(example["boxes"]))
        order = jnp.argsort(~kept, stable=True)
        inputs = self.masked_inputs(mask_key, image, valid > 0, progress) | {
            "boxes": (boxes * kept[:, None])[order],
            "classes": jnp.where(kept, example["classes"], -1)[order],
            "dropped_boxes": example["dropped_boxes"],
        }
        if isinstance(self.model, RTDetr) and self.options.denoising:
            slots = 2 * max(self.options.denoising, self.options.max_boxes)
            key = jax.random.fold_in(augment_key, 7)
            noise = detr_loss.draw_noise(key, slots, self.model.num_classes)
            inputs |= {"noise_classes": noise["classes"], "noise_shifts": noise["shifts"]}
        return inputs

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        of_model = self._detr_loss if isinstance(self.model, RTDetr) else self._yolo_loss
        terms, weight, model_state = of_model(variables, inputs, dropout_key)
        means = {key: inputs[key].sum() for key in ("masked_fraction", "dropped_boxes")}
        return Loss(jax.tree.reduce(jnp.add, terms), weight, means, model_state, terms)

    def _yolo_loss(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[Batch, jax.Array, Variables]:
        outputs, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        cells = outputs.pop("points"), outputs.pop("strides")
        every = jax.vmap(yolo_loss, (0, None, None, 0, 0))
        terms, weights = every(outputs, *cells, inputs["boxes"], inputs["classes"])
        return jax.tree.map(jnp.sum, terms), weights.sum(), model_state

    def _detr_loss(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[Batch, jax.Array, Variables]:
        truth = to_centres(inputs["boxes"]) / inputs["image"].shape[1], inputs["classes"]
        counts = (inputs["classes"] >= 0).sum(1)
        plan = hints = None
        if self.options.denoising:
            noise = {"classes": inputs["noise_classes"], "shifts": inputs["noise_shifts"]}
            slots, fullest = noise["classes"].shape[1], most_over_devices(counts.max())
            plan = detr_loss.Denoising.plan(slots, self.options.denoising, fullest)
            hints = plan.hints(noise, *truth, none=self.model.num_classes)
        outputs, model_state = self.apply_to_masked(variables, inputs, dropout_key, hints=hints)
        terms = detr_loss.matched_loss(outputs, *truth)
        if plan:
            terms["denoising_loss"] = plan.loss(outputs, *truth)
        return terms, counts.sum(dtype=jnp.float32), model_state

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        outputs = self.apply_to_images(variables, batch["image"])
        boxes = jnp.clip(outputs["boxes"] / batch["shown"][:, None], 0, 1) * batch["size"][:, None]
        finite = jnp.isfinite(outputs["logits"].sum((1, 2)) + outputs["boxes"].sum((1, 2)))
        truth = {key: value for key, value in batch.items() if key.startswith("true_")}
        return jax.vmap(self._best)(outputs["logits"], boxes) | truth | {"finite": finite}

    def _best(self, logits: jax.Array, boxes: jax.Array) -> Batch:
        """One image's detections, best first. RT-DETR's queries do not repeat one another."""
        suppressing, most = not isinstance(self.model, RTDetr), self.options.max_detections
        chances = jnp.where(area(boxes)[:, None] > 0, jax.nn.sigmoid(logits), 0).ravel()
        count, places = max(most, _CANDIDATES * suppressing), jnp.arange(len(chances))
        if count < len(chances) or not suppressing:
            chances, places = jax.lax.top_k(chances, min(count, len(chances)))
        cells, classes = jnp.divmod(places, logits.shape[1])
        boxes = boxes[cells]
        if suppressing:
            kept, chances = suppress(boxes, chances, classes, self.options.nms_iou, most)
            boxes, classes = boxes[kept], classes[kept]
        return {"boxes": boxes, "scores": chances, "classes": classes}

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        if not statistics["finite"].all():
            return dict.fromkeys(scores.SCORES, np.nan) | {"count": len(statistics["scores"])}
        return self.scores_of(self.per_image(statistics))

    def per_image(self, statistics: HostArrays) -> HostArrays:
        return scores.per_image(statistics, self.model.num_classes)

    def scores_of(self, per_image: HostArrays) -> dict[str, float]:
        by_class, count = scores.class_scores(per_image), len(per_image["scores"])
        return {key: float(np.nanmean(by_class[key])) for key in scores.SCORES} | {"count": count}

    def class_scores(self, per_image: HostArrays) -> np.ndarray:
        return scores.class_scores(per_image)["map50"]

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        report.write_report(folder, statistics, source, self.class_names, self.options.min_score)

    def further_scores(self, statistics: HostArrays, source: Source) -> dict[str, float]:
        return coco_figures(statistics, self.model.num_classes, coco_details(source)[0])

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        sides = jnp.full((len(batch["image"]), 4), self.input_size, jnp.float32)
        found = self.statistics(variables, batch | {"shown": sides, "size": sides})
        return {key: found[key] for key in ("boxes", "scores", "classes")}

    def predict(self, job: Prediction) -> None:
        source = job.readable(FileSource.unlabelled(job.paths))
        folder = job.out or job.folder / "predictions"
        rows = job.statistics(self.examples_of(source))
        least = self.options.min_score
        boxes = predictions.write_detections(folder, self.class_names, source, rows, least)
        job.print_table(("path", "label", "score", "left", "top", "width", "height"), boxes)
        say(f"wrote the pictures and a COCO file to {folder}")

    def preview_rows(self, inputs: HostArrays, seen: HostArrays) -> HostArrays:
        return {"boxes": predictions.with_true_boxes(inputs, self.class_names)} | seen
