"""Reconstruction as a task."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gbgm_jax import masks, models
from gbgm_jax.data import DataOptions, Dataset, Examples, FileSource, Source, Splits
from gbgm_jax.data.layouts import kinds
from gbgm_jax.data.loader import stack
from gbgm_jax.errors import require
from gbgm_jax.masks.patches import visible_count
from gbgm_jax.options import Value, Values
from gbgm_jax.pictures.saving import check_destination
from gbgm_jax.streams import Stream
from gbgm_jax.tasks.commands import Prediction
from gbgm_jax.tasks.image_task import ResizingTask
from gbgm_jax.tasks.options import TaskSettings
from gbgm_jax.tasks.probing import features_of, fit_linear
from gbgm_jax.tasks.reconstruction import lpips
from gbgm_jax.tasks.reconstruction.labels import classes_of
from gbgm_jax.tasks.reconstruction.options import ReconstructionOptions
from gbgm_jax.tasks.reconstruction.predictions import draw_reconstructions
from gbgm_jax.tasks.reconstruction.scores import SSIM_WINDOW, psnr, ssim, ssim_library
from gbgm_jax.tasks.reconstruction.unlabelled import list_unlabelled
from gbgm_jax.tasks.task import Loss, Metric
from gbgm_jax.trees import Batch, HostArrays, Tree, Variables


class Reconstruction(ResizingTask):
    """The mask says which patches to hide first, and chance settles the rest of `ratio`."""

    model: models.MAE
    options: ReconstructionOptions
    options_class = ReconstructionOptions
    metric = Metric("psnr", unit="dB")
    other_metrics = (
        Metric("ssim", unit=""),
        Metric("lpips", unit="", higher_is_better=False),
        Metric("probe", counts_images=True, on_request=True),
    )
    takes = (*ResizingTask.takes, "data.class_limit", "data.class_list")
    # Hidden patches are dropped, and GBGM takes its blocks and its ratio from the MAE.
    ignores = ("mask.fill", "mask.gbgm.block_size", "mask.gbgm.ratio", "mask.gbgm.stages")
    labelled = False
    reads = kinds.UNLABELLED
    suggested_config = "imagenet100_mae"
    predict_flags = ("out", "count", "against")
    default_methods = "random,gbgm,gbgm_hidden"
    own_methods: ClassVar[Mapping[str, Values]] = {
        "random": {},
        "gbgm_hidden": {"mask.name": "gbgm", "reconstruction.hide_structure": True},
    }
    unmasked: ClassVar[Values] = {"reconstruction.hide_structure": False}

    def __init__(self, settings: TaskSettings, class_names: Sequence[str]) -> None:
        require(not settings.model.maskanynet.enabled, "MaskAnyNet does not apply to an MAE")
        super().__init__(settings, ())
        options, size, self.patch = self.options, self.input_size, self.model.backbone.patch
        least = lpips.LEAST_SIDE if options.lpips else SSIM_WINDOW
        require(size >= least, f"the scores need a data.image_size of {least} or more")
        for ratio in (options.ratio, options.eval_ratio):
            visible_count((size, size), self.patch, ratio)
        if self.masking and settings.mask.name == "gbgm":
            guided = functools.partial(
                masks.mae_mask,
                guide="gbgm_hidden" if options.hide_structure else "gbgm",
                patch_size=self.patch,
                ratio=options.ratio,
                score=settings.mask.arguments("gbgm")["score"],
            )
            self.masking = dataclasses.replace(self.masking, function=guided)

    @staticmethod
    def list_splits(options: DataOptions, class_names: Sequence[str]) -> Splits | None:
        return list_unlabelled(options)

    def create_network(self, name: str, **options: Value) -> models.MAE:
        return models.create_mae(name, **options)

    @functools.cached_property
    def perceptual(self) -> lpips.Lpips | None:
        options = self.options
        return lpips.Lpips.load(options.lpips, options.lpips_trunk) if options.lpips else None

    def examples(self, dataset: Dataset) -> tuple[Examples, Examples]:
        # Bad weights or a missing library must show before training, not after it.
        _ = self.perceptual, ssim_library()
        return super().examples(dataset)

    def example(self, source: Source, index: int, rng: np.random.Generator | None) -> HostArrays:
        return {"image": self.resizer.read(source, index, rng), "index": np.array(index, np.int32)}

    def _beyond_the_mask(
        self, key: jax.Array, image: jax.Array, keep: jax.Array
    ) -> tuple[jax.Array, Batch]:
        keep, visible = masks.visible_patches(
            key, keep[..., None], patch_size=self.patch, ratio=self.options.ratio
        )
        return keep, {"keep": keep, "visible": visible}

    def _patch_statistics(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean and deviation of each pixel's patch."""
        sides = {"y": self.patch, "x": self.patch}
        patches = rearrange(images, "n (h y) (w x) c -> n h w (y x c)", **sides)
        deviation = jnp.sqrt(patches.var(3, ddof=1, keepdims=True) + 1e-6)
        both = jnp.stack([patches.mean(3, keepdims=True), deviation])
        mean, deviation = both.repeat(self.patch, 2).repeat(self.patch, 3)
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
        """Each image's `keep` and visible patches. They depend on no seed, so all models agree."""
        options: Values = {"patch_size": self.patch, "ratio": self.options.eval_ratio}

        def draw(index: jax.Array, image: jax.Array) -> tuple[jax.Array, jax.Array]:
            key = Stream.SCORING_MASKS.key(0, index)
            keep = masks.mae_mask(key, image, guide=self.options.eval_mask, **options)
            return masks.visible_patches(key, keep[..., None], **options)

        return jax.vmap(draw)(batch["index"], batch["image"])

    def reconstruct(self, variables: Variables, batch: Batch) -> Batch:
        """`keep`, and uint8 images with their holes filled: by the `model`, and the `floor`.

        The floor is the mean visible colour. Normalised patches get the visible patches' mean
        statistics; `true_patch_statistics` has each one's own, which the model could not know.
        """
        return self._filled(variables, batch["image"], *self.scoring_masks(batch))

    def _filled(
        self, variables: Variables, images: jax.Array, keep: jax.Array, visible: jax.Array
    ) -> Batch:
        inputs, seen = self.normalisation(images), keep[..., None]
        guess = jnp.asarray(self.model.apply(variables, self.network_inputs(inputs), visible))

        def visible_mean(values: jax.Array) -> jax.Array:
            return values.mean((1, 2), keepdims=True, where=seen)

        colour = jnp.round(visible_mean(images.astype(jnp.float32)))
        fills = {"model": guess, "floor": self.normalisation(colour)}
        if self.model.normalised_targets:
            mean, deviation = self._patch_statistics(inputs)
            fills["model"] = guess * visible_mean(deviation) + visible_mean(mean)
            fills["true_patch_statistics"] = guess * deviation + mean
        undo = self.normalisation.undo
        filled = {name: jnp.where(seen, images, undo(f)) for name, f in fills.items()}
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

    def summarise(self, statistics: HostArrays) -> dict[str, float]:
        endings = ("", "_floor", "_true_patch_statistics")
        ordered = (score + ending for ending in endings for score in ("psnr", "ssim", "lpips"))
        names = [name for name in (*ordered, "probe") if name in statistics]
        means = {name: float(statistics[name].mean(dtype=np.float64)) for name in names}
        return means | {"count": len(statistics["psnr"])}

    def _pooled(self, variables: Variables, images: jax.Array) -> jax.Array:
        """The mean of the encoder's tokens for whole uint8 `images`."""
        encoder = {name: tree["backbone"] for name, tree in variables.items()}
        inputs = self.network_inputs(self.normalisation(images))
        stages: Tree = self.model.backbone.apply(encoder, inputs, train=False)
        return self.model.backbone.pool(stages[-1].grid)

    def measuring(self, dataset: Dataset) -> Callable[[Variables], HostArrays]:
        """Whether a linear probe, fitted on the training images, gets each image right."""
        taught, wanted = classes_of(dataset, self.settings.data)
        splits = self.examples_of(dataset.train), self.examples_of(dataset.eval)

        def probed(variables: Variables) -> HostArrays:
            run = functools.partial(jax.jit(self._pooled), jax.device_put(variables))
            known, new = (features_of(split, run, self.settings.data.workers) for split in splits)
            head = fit_linear(known, taught, taught.max() + 1)
            return {"probe": head.logits(new).argmax(1) == wanted}

        return probed

    def standalone_inputs(self) -> HostArrays:
        size = self.input_size
        count = visible_count((size, size), self.patch, self.options.eval_ratio)
        return super().standalone_inputs() | {"visible": np.arange(count, dtype=np.int32)}

    def standalone(self, variables: Variables, batch: Batch) -> Batch:
        side, visible = self.input_size // self.patch, batch["visible"]
        shown = (visible[..., None] == jnp.arange(side * side)).any(1).reshape(-1, side, side)
        keep = shown.repeat(self.patch, 1).repeat(self.patch, 2)
        return {"image": self._filled(variables, batch["image"], keep, visible)["model"]}

    def require_comparable(self, other: Self) -> None:
        require(
            (other.input_size, other.patch) == (self.input_size, self.patch),
            "MAEs must share the image and patch sizes, to share their masks",
        )

    def predict(self, job: Prediction) -> None:
        out = job.out or job.folder / "reconstruction.png"
        check_destination(out)
        source = job.readable(FileSource.unlabelled(job.paths))
        batch = stack([self.example(source, index, None) for index in range(len(source))])
        results = {}
        for label, (task, variables) in job.models.items():
            assert isinstance(task, Reconstruction)
            with_our_masks = copy.copy(task)
            with_our_masks.options = self.options
            results[label] = jax.device_get(jax.jit(with_our_masks.reconstruct)(variables, batch))
        names = [Path(source.name(index)).name for index in range(len(source))]
        draw_reconstructions(out, batch["image"], names, results)
        print(out)
