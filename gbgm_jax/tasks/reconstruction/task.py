"""Masked image reconstruction with an MAE (GBGM, section IV-B)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import dm_pix
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from ml_collections import ConfigDict

from gbgm_jax import masks, models
from gbgm_jax.data import Dataset, Source
from gbgm_jax.data.loader import Examples
from gbgm_jax.errors import require
from gbgm_jax.masks.patches import visible_count
from gbgm_jax.streams import Stream
from gbgm_jax.tasks.image_task import ResizingTask, shared_parts
from gbgm_jax.tasks.reconstruction import lpips
from gbgm_jax.tasks.task import Loss
from gbgm_jax.trees import Batch, Variables

_LEAST_ERROR = 1 / 255**2 / 12  # That of rounding to bytes. It keeps a flat image's PSNR finite.
_SSIM_WINDOW = 11


def psnr(truth: jax.Array, guess: jax.Array, where: jax.Array | None = None) -> jax.Array:
    """In dB, for each of `[N, H, W, C]` images from 0 to 1, over the pixels marked in `where`."""
    errors = jnp.square(truth - guess).mean(3).mean((1, 2), where=where)
    return -10 * jnp.log10(jnp.maximum(errors, _LEAST_ERROR))


def ssim(truth: jax.Array, guess: jax.Array) -> jax.Array:
    """With the original paper's Gaussian window, as a mean over the channels."""
    return jnp.asarray(dm_pix.ssim(truth, guess, filter_size=_SSIM_WINDOW))


@dataclasses.dataclass(frozen=True, eq=False)
class Reconstruction(ResizingTask):
    """The mask says which patches to hide first, and chance settles the rest of `ratio`."""

    model: models.MAE
    ratio: float
    eval_mask: str
    eval_ratio: float
    lpips_sources: tuple[str, str]
    main_metric: str = "psnr"

    @classmethod
    def build(cls, config: ConfigDict, class_names: Sequence[str]) -> "Reconstruction":
        own, size = config.reconstruction, config.data.image_size
        require(not config.model.maskanynet.enabled, "MaskAnyNet does not apply to an MAE")
        least = lpips.LEAST_SIDE if own.lpips else _SSIM_WINDOW
        require(size >= least, f"the scores need a data.image_size of {least} or more")
        parts = shared_parts(config, ())
        patch = parts["model"].backbone.patch
        for ratio in (own.ratio, own.eval_ratio):
            visible_count((size, size), patch, ratio)
        if config.mask.name == "gbgm":
            guided = functools.partial(
                masks.mae_mask,
                guide="gbgm_hidden" if own.hide_structure else "gbgm",
                patch_size=patch,
                ratio=own.ratio,
                score=config.mask.gbgm.score,
            )
            parts["masking"] = dataclasses.replace(parts["masking"], function=guided)
        return cls(
            **parts,
            ratio=own.ratio,
            eval_mask=own.eval_mask,
            eval_ratio=own.eval_ratio,
            lpips_sources=(own.lpips, own.lpips_trunk),
        )

    @property
    def patch(self) -> int:
        return self.model.backbone.patch

    @functools.cached_property
    def perceptual(self) -> lpips.Lpips | None:
        return lpips.Lpips.load(*self.lpips_sources) if self.lpips_sources[0] else None

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        _ = self.perceptual  # Bad weights must show before training, not after it.
        return super().examples(dataset)

    def _example(self, source: Source, index: int, rng: np.random.Generator | None) -> Batch:
        image = source.read(index, self.resizer.source_side)[0]
        return {"image": self.resizer(image, rng), "index": np.int32(index)}

    def augment(
        self, augment_key: jax.Array, mask_key: jax.Array, example: Batch, progress: jax.Array
    ) -> Batch:
        return self.masked_inputs(
            mask_key, *self.augmentation(augment_key, example["image"]), progress
        )

    def _beyond_the_mask(
        self, key: jax.Array, image: jax.Array, keep: jax.Array
    ) -> tuple[jax.Array, Batch]:
        keep, visible = masks.visible_patches(
            key, keep[..., None], patch_size=self.patch, ratio=self.ratio
        )
        return keep, {"keep": keep, "visible": visible}

    def _patch_statistics(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean and deviation of each pixel's patch."""
        sides = {"y": self.patch, "x": self.patch}
        patches = rearrange(images, "n (h y) (w x) c -> n h w (y x c)", **sides)
        deviation = jnp.sqrt(patches.var(3, ddof=1, keepdims=True) + 1e-6)
        mean, deviation = (
            a.repeat(self.patch, 1).repeat(self.patch, 2)
            for a in (patches.mean(3, keepdims=True), deviation)
        )
        return mean, deviation

    def loss(self, variables: Variables, inputs: Batch, dropout_key: jax.Array) -> Loss:
        guess, model_state = self.apply_to_masked(
            variables, inputs, dropout_key, visible=inputs["visible"]
        )
        target = self.normalisation(inputs["unmasked"])
        if self.model.normalised_targets:
            mean, deviation = self._patch_statistics(target)
            target = (target - mean) / deviation
        errors = jnp.square(guess - target).mean(3).mean((1, 2), where=~inputs["keep"])
        metrics = {"masked_fraction": inputs["masked_fraction"].sum()}
        return Loss(errors.sum(), jnp.float32(len(errors)), metrics, model_state)

    def scoring_masks(self, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """They depend on an image and its index, and on no seed, so all models get the same."""
        options: dict[str, Any] = {"patch_size": self.patch, "ratio": self.eval_ratio}

        def draw(index: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array]:
            key = Stream.SCORING_MASKS.key(0, index)
            keep = masks.mae_mask(key, image, guide=self.eval_mask, **options)
            return masks.visible_patches(key, keep[..., None], **options)

        return jax.vmap(draw)(batch["index"], batch["image"])

    def reconstruct(self, variables: Variables, batch: Batch) -> Batch:
        """`keep`, and uint8 images with their holes filled: by the `model`, and the `floor`.

        The floor is the mean visible colour. Normalised patches get the visible patches' mean
        statistics; `true_patch_statistics` has each one's own, which the model could not know.
        """
        keep, visible = self.scoring_masks(batch)
        inputs, seen = self.normalisation(batch["image"]), keep[..., None]
        guess = jnp.asarray(self.model.apply(variables, self.network_inputs(inputs), visible))

        def visible_mean(values: jax.Array) -> jax.Array:
            return values.mean((1, 2), keepdims=True, where=seen)

        colour = jnp.round(visible_mean(batch["image"].astype(jnp.float32)))
        fills = {"model": guess, "floor": self.normalisation(colour)}
        if self.model.normalised_targets:
            mean, deviation = self._patch_statistics(inputs)
            fills["model"] = guess * visible_mean(deviation) + visible_mean(mean)
            fills["true_patch_statistics"] = guess * deviation + mean
        undo = self.normalisation.undo
        filled = {name: jnp.where(seen, batch["image"], undo(f)) for name, f in fills.items()}
        # Bytes would hide a network that has diverged.
        return filled | {"keep": keep, "finite": jnp.isfinite(guess).all((1, 2, 3))}

    def statistics(self, variables: Variables, batch: Batch) -> Batch:
        filled, truth, scores = self.reconstruct(variables, batch), batch["image"] / 255, {}
        hidden, finite = ~filled.pop("keep"), filled.pop("finite")
        for name, image in filled.items():
            suffix = "" if name == "model" else f"_{name}"
            scores[f"psnr{suffix}"] = psnr(truth, image / 255, hidden)
            scores[f"ssim{suffix}"] = ssim(truth, image / 255)
            if self.perceptual:
                scores[f"lpips{suffix}"] = self.perceptual(truth, image / 255)
        return scores | {"psnr": jnp.where(finite, scores["psnr"], jnp.nan)}

    def summarise(self, statistics: Batch) -> dict[str, float]:
        names = sorted(statistics, key=lambda name: (name.partition("_")[2], name[0] == "l"))
        means = {name: float(statistics[name].mean(dtype=np.float64)) for name in names}
        return means | {"count": len(statistics["psnr"])}
