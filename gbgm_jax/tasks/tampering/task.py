"""Tampering detection as a task: how a mask meets the DCT input and the labels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from einops import reduce

from gbgm_jax import models
from gbgm_jax.augment.options import GBGM_AND_RELATIVES
from gbgm_jax.data import DataOptions, Dataset, Examples, Source, Splits
from gbgm_jax.data.datasets import is_tfds
from gbgm_jax.data.layouts import kinds
from gbgm_jax.data.layouts.pages import PAGE_CLASSES, Marks, PageSource, list_pages
from gbgm_jax.errors import require
from gbgm_jax.masks.blocks import LARGE_SIDE
from gbgm_jax.models.heads.adcd import MOST_MAGNITUDE, ADCDNet, Evidence
from gbgm_jax.options import Value, Values
from gbgm_jax.pictures.figures import heat_map
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.image_task import ImageTask
from gbgm_jax.tasks.options import TaskSettings
from gbgm_jax.tasks.tampering import losses, scores
from gbgm_jax.tasks.tampering.examples import PageExamples
from gbgm_jax.tasks.tampering.forged_pages import open_forged_pages
from gbgm_jax.tasks.tampering.options import CELL, TamperingOptions, check_whole_cells
from gbgm_jax.tasks.tampering.predictions import highlighted, write_suspicions
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Variables


def snapped(key: jax.Array, keep: jax.Array) -> jax.Array:
    """Hides a partly hidden cell with a chance equal to its hidden share, which keeps the area."""
    shares = reduce(keep.astype(jnp.float32), "(h y) (w x) -> h w", "mean", y=CELL, x=CELL)
    return (jax.random.uniform(key, shares.shape) < shares).repeat(CELL, 0).repeat(CELL, 1)


class Tampering(ImageTask):
    """Which pixels of a page were edited."""

    model: ADCDNet
    options: TamperingOptions
    options_class = TamperingOptions
    metric = Metric("f1")
    other_metrics = (Metric("precision"), Metric("recall"))
    takes = ("train.label_smoothing",)
    ignores = ("data.interpolation",)
    crops = ("scaled", "none")
    predict_flags = ("out",)
    default_methods = "none,gbgm,random_blocks"

    @staticmethod
    def completed(settings: TaskSettings) -> Values:
        """Gives GBGM and its relatives blocks whose finest stage is made of whole cells."""
        check_whole_cells("data.image_size", settings.data.image_size)
        usual_stages = 2 if settings.data.image_size >= LARGE_SIDE else 1
        sizes = {}
        for name in GBGM_AND_RELATIVES:
            key, arguments = f"mask.{name}.block_size", settings.mask.arguments(name)
            stages = arguments.get("stages", 2) or usual_stages  # The last of them always has two.
            least = 2 * CELL if stages == 2 else CELL
            sizes[key] = arguments["block_size"] or least
            require(sizes[key] % least == 0, f"for tampering, {key} must be a multiple of {least}")
        return sizes

    reads = kinds.PAGES
    suggested_config = "doctamper_adcd"

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits:
        require(not is_tfds(options.source), "tampering reads folders and LMDB, not TFDS")
        if options.source == "sample":
            return open_forged_pages(), PAGE_CLASSES
        return list_pages(options)

    @staticmethod
    def classes_in(label: Marks) -> list[int]:
        return [int(label.tampered.any())]

    def create_network(self, name: str, **options: Value) -> ADCDNet:
        return models.create_adcd(name, **options)

    def _pages(self, options: TamperingOptions) -> PageExamples:
        scale = self.settings.augment.scale_for("scaled")
        return PageExamples(self.input_size, scale, self.augmentation, options)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        return self._pages(self.options).for_training(dataset.train), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return self._pages(self.options).for_scoring(source, self.settings.data.workers)

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        tampered, text, valid = jnp.unstack(example["maps"] > 0, axis=-1)
        inputs = self.masked_inputs(mask_key, _three_channels(example["grey"]), valid, progress)
        keep = inputs.pop("keep")
        counted = keep & valid
        return inputs | {
            "coefficients": example["coefficients"] * keep,
            "table": example["table"],
            "text": text | ~counted,
            "tampered": tampered,
            "counted": counted,
            "aligned": example["aligned"],
        }

    def _beyond_the_mask(
        self, key: jax.Array, image: jax.Array, keep: jax.Array
    ) -> tuple[jax.Array, Batch]:
        reuse_key, snap_key = jax.random.split(key)
        keep, more = super()._beyond_the_mask(reuse_key, image, keep)
        keep = snapped(snap_key, keep)
        return keep, more | {"keep": keep}

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        evidence = Evidence(inputs["coefficients"], inputs["table"], inputs["text"])
        network_key, *keys = jax.random.split(dropout_key, 1 + len(inputs["image"]))
        outputs, state = self.apply_to_masked(variables, inputs, network_key, evidence=evidence)
        magnitudes = jnp.minimum(evidence.coefficients[..., None] / MOST_MAGNITUDE, 1)
        wanted = {key: inputs[key] for key in ("tampered", "counted", "aligned")}
        wanted["inputs"] = jnp.concatenate([inputs["image"], magnitudes], -1)
        every = jax.vmap(losses.loss_terms, (0, 0, 0, None))
        terms = every(jnp.stack(keys), outputs, wanted, self.settings.train.label_smoothing)
        sums = {name: term.sum() for name, term in terms.items()}
        total = jnp.stack([losses.WEIGHTS[name] * term for name, term in sums.items()]).sum()
        metrics = sums | {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(total, jnp.float32(len(keys)), metrics, state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        tampered, text, valid = jnp.unstack(batch["maps"] > 0, axis=-1)
        images = _three_channels(batch["grey"])
        evidence = Evidence(batch["coefficients"], batch["table"], text | ~valid)
        outputs = self.apply_to_images(variables, images, evidence=evidence)
        # Tiles overlap, and each counts only the rows and columns that are its own.
        places = jnp.arange(images.shape[1])
        start, stop = jnp.split(batch["own"], 2, -1)
        rows, cols = jnp.unstack((places >= start) & (places < stop), axis=1)
        own = rows[:, :, None] & cols[:, None]
        suspected = own & (outputs["logits"].argmax(-1) > 0)
        groups = [key for key in batch if key.startswith(scores.GROUP)]
        return {key: batch[key] for key in ("page", "corner", *groups)} | {
            "hits": (suspected & tampered).sum((1, 2)),
            "alarms": suspected.sum((1, 2)),
            "true": (own & tampered).sum((1, 2)),
            "suspected": suspected,
            "finite": jnp.isfinite(outputs["logits"]).all((1, 2, 3)),
        }

    def standalone_inputs(self) -> HostArrays:
        page = np.zeros((self.options.eval_size,) * 2, np.uint8)
        return {"grey": page, "coefficients": page, "table": page[:8, :8], "text": page > 0}

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        evidence = Evidence(batch["coefficients"], batch["table"], batch["text"])
        outputs = self.apply_to_images(variables, _three_channels(batch["grey"]), evidence=evidence)
        return {"tampered": jax.nn.softmax(outputs["logits"])[..., 1]}

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        return scores.summarise(statistics)

    @classmethod
    def metric_named(cls, name: str) -> Metric:
        """A name such as `f1_splice` is one test set's score."""
        score = super().metric_named(name.partition("_")[0])
        return score._replace(name=name or score.name)

    def per_image(self, statistics: HostArrays) -> HostArrays:
        return scores.by_page(statistics)

    def scores_of(self, per_image: HostArrays) -> dict[str, float]:
        return scores.of_pages(per_image)

    def write_report(self, folder: Path, statistics: HostArrays, source: Source) -> None:
        pages = scores.by_page(statistics)
        columns = {key: pages[key] for key in pages if not key.startswith(scores.GROUP)}
        super().write_report(folder, columns, source)

    def predict(self, job: Prediction) -> None:
        source = job.readable(PageSource.unlabelled(job.paths))
        # Saving a page again would weaken the evidence.
        pages = self._pages(dataclasses.replace(self.options, eval_passes=0))
        tiles = job.statistics(pages.for_scoring(source, self.settings.data.workers))
        written = write_suspicions(job.out or job.folder / "predictions", source, tiles)
        job.print_table(("path", "suspected", "mask", "overlay"), written)

    def preview_rows(self, inputs: HostArrays, seen: HostArrays) -> HostArrays:
        marked = list(map(highlighted, inputs["unmasked"], inputs["tampered"]))
        dct = list(map(heat_map, np.minimum(inputs["coefficients"], 4)))
        return {"labels": np.stack(marked), **seen, "DCT input": np.stack(dct)}


def _three_channels(grey: jax.Array) -> jax.Array:
    return grey[..., None].repeat(3, -1)
