"""Tampering detection as a task: how a mask meets the DCT input and the labels."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from einops import reduce
from ml_collections import ConfigDict

from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.loader import Examples
from gbgm_jax.models.heads.adcd import MOST_MAGNITUDE, ADCDNet, Evidence
from gbgm_jax.tasks.image_task import ImageTask, shared_parts
from gbgm_jax.tasks.tampering import losses, scores
from gbgm_jax.tasks.tampering.examples import PageExamples
from gbgm_jax.tasks.task import Loss
from gbgm_jax.trees import Batch, Variables

CELL = 16  # Masks hide whole cells of this side, and so whole JPEG blocks.


def snapped(key: jax.Array, keep: jax.Array) -> jax.Array:
    """Hides a partly hidden cell with a chance equal to its hidden share, which keeps the area."""
    shares = reduce(keep.astype(jnp.float32), "(h y) (w x) -> h w", "mean", y=CELL, x=CELL)
    return (jax.random.uniform(key, shares.shape) < shares).repeat(CELL, 0).repeat(CELL, 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Tampering(ImageTask):
    model: ADCDNet
    pages: PageExamples
    label_smoothing: float
    workers: int | None
    main_metric: str = "f1"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Tampering":
        parts, keys = shared_parts(config, class_names), dataclasses.fields(PageExamples)[3:]
        pages = PageExamples(
            config.data.image_size,
            config.augment.scale if config.augment.crop == "scaled" else None,
            parts["augmentation"],
            **{key.name: config.tampering[key.name] for key in keys},
        )
        smoothing, workers = config.train.label_smoothing, config.data.workers
        return cls(**parts, pages=pages, label_smoothing=smoothing, workers=workers)

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        return self.pages.for_training(dataset.train), self.examples_of(dataset.eval)

    def examples_of(self, source: Source) -> Examples:
        return self.pages.for_scoring(source, self.workers)

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        tampered, text, valid = jnp.unstack(example["maps"] > 0, axis=-1)
        inputs = self.masked_inputs(mask_key, _three_channels(example["grey"]), valid, progress)
        keep = inputs.pop("keep")
        counted = keep & valid
        return inputs | {
            "evidence": Evidence(example["coefficients"] * keep, example["table"], text | ~counted),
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
        evidence = inputs["evidence"]
        network_key, *keys = jax.random.split(dropout_key, 1 + len(inputs["image"]))
        outputs, state = self.apply_to_masked(variables, inputs, network_key, evidence=evidence)
        magnitudes = jnp.minimum(evidence.coefficients[..., None] / MOST_MAGNITUDE, 1)
        wanted = {key: inputs[key] for key in ("tampered", "counted", "aligned")}
        wanted["inputs"] = jnp.concatenate([inputs["image"], magnitudes], -1)
        every = jax.vmap(losses.loss_terms, (0, 0, 0, None))
        terms = every(jnp.stack(keys), outputs, wanted, self.label_smoothing)
        sums = {name: term.sum() for name, term in terms.items()}
        total = jnp.stack([losses.WEIGHTS[name] * term for name, term in sums.items()]).sum()
        metrics = sums | {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(total, jnp.float32(len(keys)), metrics, state)

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        tampered, text, valid = jnp.unstack(batch["maps"] > 0, axis=-1)
        images = self.network_inputs(self.normalisation(_three_channels(batch["grey"])))
        evidence = Evidence(batch["coefficients"], batch["table"], text | ~valid)
        outputs: Batch = self.model.apply(variables, images, evidence=evidence)  # type: ignore[assignment]
        places, (start, stop) = jnp.arange(images.shape[1]), jnp.split(batch["own"], 2, -1)
        rows, cols = jnp.unstack((places >= start) & (places < stop), axis=1)
        own = rows[:, :, None] & cols[:, None]
        suspected = own & (outputs["logits"].argmax(-1) > 0)
        counts = {"hits": suspected & tampered, "alarms": suspected, "true": own & tampered}
        return {
            **{key: pixels.sum((1, 2)) for key, pixels in counts.items()},
            **{
                k: a
                for k, a in batch.items()
                if k in ("page", "corner") or k.startswith(scores.GROUP)
            },
            "suspected": suspected,
            "finite": jnp.isfinite(outputs["logits"]).all((1, 2, 3)),
        }

    def summarise(self, statistics: Batch) -> dict[str, float]:
        return scores.summarise(statistics)


def _three_channels(grey: jax.Array) -> jax.Array:
    return grey[..., None].repeat(3, -1)
