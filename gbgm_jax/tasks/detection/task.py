"""Detection as a task: its examples, its loss, and boxes in each image's own coordinates."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from gbgm_jax.augment.geometry import move_boxes
from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.layouts.boxes import Kind, Objects, box_counts
from gbgm_jax.data.loader import Examples
from gbgm_jax.models.heads.detectors import Detector, RTDetr
from gbgm_jax.models.heads.detectors.boxes import area, suppress, to_centres
from gbgm_jax.models.layers.basic import most_over_devices
from gbgm_jax.progress import say
from gbgm_jax.tasks.detection import detr_loss, scores
from gbgm_jax.tasks.detection.mosaic import LEAST_VISIBLE, TILES, Framing
from gbgm_jax.tasks.detection.yolo_loss import yolo_loss
from gbgm_jax.tasks.image_task import ImageTask, shared_parts
from gbgm_jax.tasks.task import Loss
from gbgm_jax.trees import Batch, Variables

_CANDIDATES = 10  # For each box that suppression may keep.


@dataclasses.dataclass(frozen=True, eq=False)
class Detection(ImageTask):
    model: Detector
    framing: Framing
    mosaic: float
    max_boxes: int
    denoising: int
    nms_iou: float
    max_detections: int
    main_metric: str = "map50"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Detection":
        parts = shared_parts(config, class_names)
        framing = Framing(
            config.data.image_size,
            parts["augmentation"].fill,
            config.data.resize == "squash",
            config.data.interpolation,
            config.augment.scale if config.augment.crop == "scaled" else None,
        )
        keys = ("mosaic", "max_boxes", "denoising", "nms_iou", "max_detections")
        return cls(**parts, framing=framing, **{key: config.detection[key] for key in keys})

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        counts = box_counts(dataset.train)
        if (over := np.maximum(counts - self.max_boxes, 0)).any():
            say(
                f"{np.count_nonzero(over):,} training images have {over.sum():,} boxes past "
                f"detection.max_boxes; set it to {counts.max()} to train on them all"
            )
        make = functools.partial(self._training_example, dataset.train)
        random = bool(self.mosaic or self.framing.scale)
        return Examples(len(dataset.train), make, random), self.examples_of(dataset.eval)

    def _training_example(
        self, source: Source, index: int, rng: np.random.Generator | None
    ) -> Batch:
        scenes = [source.read(index)]
        if rng is not None and rng.random() < self.mosaic:
            scenes += map(source.read, rng.integers(len(source), size=TILES - 1).tolist())
        image, windows, objects = self.framing(scenes, rng)
        wanted = np.flatnonzero(objects.kinds != Kind.CROWD)
        kept = (wanted if rng is None else rng.permutation(wanted))[: self.max_boxes]
        padded = scores.padded_truth(objects.at(kept), self.max_boxes)
        return {
            "image": image,
            "windows": windows,
            "boxes": padded["true_boxes"],
            "classes": padded["true_classes"],
            "dropped_boxes": np.float32(len(wanted) - len(kept)),
        }

    def examples_of(self, source: Source) -> Examples:
        most = int(box_counts(source).max())

        def make(index: int, rng: np.random.Generator | None) -> Batch:
            image, objects = source.read(index)
            pixels, windows, _ = self.framing([(image, Objects.none())])
            sides = {"shown": np.tile(windows[0, 2:], 2), "size": np.tile(image.size, 2)}
            truth = scores.padded_truth(objects if most else Objects.none(), max(most, 1))
            return {"image": pixels, **{k: a.astype(np.float32) for k, a in sides.items()}, **truth}

        return Examples(len(source), make)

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
        if isinstance(self.model, RTDetr) and self.denoising:
            slots, key = 2 * max(self.denoising, self.max_boxes), jax.random.fold_in(augment_key, 7)
            inputs["noise"] = detr_loss.draw_noise(key, slots, self.model.num_classes)
        return inputs

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        of_model = self._detr_loss if isinstance(self.model, RTDetr) else self._yolo_loss
        total, weight, model_state = of_model(variables, inputs, dropout_key)
        means = {key: inputs[key].sum() for key in ("masked_fraction", "dropped_boxes")}
        return Loss(total, weight, means, model_state)

    def _yolo_loss(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[jax.Array, jax.Array, Variables]:
        outputs, model_state = self.apply_to_masked(variables, inputs, dropout_key)
        cells = outputs.pop("points"), outputs.pop("strides")
        every = jax.vmap(yolo_loss, (0, None, None, 0, 0))
        totals, weights = every(outputs, *cells, inputs["boxes"], inputs["classes"])
        return totals.sum(), weights.sum(), model_state

    def _detr_loss(
        self, variables: Variables, inputs: Batch, dropout_key: jax.Array
    ) -> tuple[jax.Array, jax.Array, Variables]:
        truth = to_centres(inputs["boxes"]) / inputs["image"].shape[1], inputs["classes"]
        counts, plan, hints = (inputs["classes"] >= 0).sum(1), None, None
        if noise := inputs.get("noise"):
            slots, fullest = noise["classes"].shape[1], most_over_devices(counts.max())
            plan = detr_loss.Denoising.plan(slots, self.denoising, fullest)
            hints = plan.hints(noise, *truth, none=self.model.num_classes)
        outputs, model_state = self.apply_to_masked(variables, inputs, dropout_key, hints=hints)
        total = detr_loss.matched_loss(outputs, *truth)
        total += plan.loss(outputs, *truth) if plan else 0
        return total, counts.sum(dtype=jnp.float32), model_state

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        images = self.network_inputs(self.normalisation(batch["image"]))
        outputs: Batch = self.model.apply(variables, images)  # type: ignore[assignment]
        boxes = jnp.clip(outputs["boxes"] / batch["shown"][:, None], 0, 1) * batch["size"][:, None]
        finite = jnp.isfinite(outputs["logits"].sum((1, 2)) + outputs["boxes"].sum((1, 2)))
        truth = {key: value for key, value in batch.items() if key.startswith("true_")}
        return jax.vmap(self._best)(outputs["logits"], boxes) | truth | {"finite": finite}

    def _best(self, logits: jax.Array, boxes: jax.Array) -> Batch:
        """One image's detections, best first. RT-DETR's queries do not repeat one another."""
        suppressing = not isinstance(self.model, RTDetr)
        chances = jnp.where(area(boxes)[:, None] > 0, jax.nn.sigmoid(logits), 0).ravel()
        count = min(self.max_detections * (_CANDIDATES if suppressing else 1), len(chances))
        chances, places = jax.lax.top_k(chances, count)
        cells, classes = jnp.divmod(places, logits.shape[1])
        boxes = boxes[cells]
        if suppressing:
            kept, chances = suppress(boxes, chances, classes, self.nms_iou, self.max_detections)
            boxes, classes = boxes[kept], classes[kept]
        return {"boxes": boxes, "scores": chances, "classes": classes}

    def summarise(self, statistics: Batch) -> dict[str, float]:
        count = {"count": len(statistics["scores"])}
        if not statistics["finite"].all():
            return dict.fromkeys(scores.SCORES, np.nan) | count
        by_class = scores.class_scores(statistics, self.model.num_classes)
        return {key: float(np.nanmean(by_class[key])) for key in scores.SCORES} | count
