"""What the masks do to a set of images (GBGM's Figures 1, 3 and 4; MaskAnyNet's 3)."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from gbgm_jax import masks
from gbgm_jax.augment import MIXES, mix_masked
from gbgm_jax.augment.pipeline import (
    ANOTHER_IMAGE,
    POLICY_FUNCTIONS,
    Masking,
    Normalisation,
    is_mixing,
)
from gbgm_jax.augment.policies import autoaugment_policy
from gbgm_jax.config import Settings, resolve
from gbgm_jax.data import Examples, FileSource
from gbgm_jax.data.datasets import scaling_of
from gbgm_jax.data.loader import stack
from gbgm_jax.data.parallel import in_parallel
from gbgm_jax.errors import require
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.options import is_users
from gbgm_jax.pictures.figures import heat_map, in_rgb, picture_table
from gbgm_jax.progress import say
from gbgm_jax.streams import Stream
from gbgm_jax.target import run_once
from gbgm_jax.tasks import ImageTask, builders
from gbgm_jax.train.step import training_inputs
from gbgm_jax.trees import HostArrays

# A preview reads these, whichever method is chosen.
OF_THE_MASKS = ("mask.", "model.maskanynet.", "augment.randaugment.", *(f"mix.{n}." for n in MIXES))
_OUTLINE = (255, 214, 0)


class FirstBatch(NamedTuple):
    """Examples' `indices`, their `batch`, its training `inputs`, and pictures `seen` there."""

    indices: np.ndarray
    batch: HostArrays
    inputs: HostArrays
    seen: HostArrays


def first_batch(settings: Settings, task: ImageTask, examples: Examples, count: int) -> FirstBatch:
    """The first `count` of the training `examples`, as `task` makes them under `settings`."""
    seed, size = settings.seed, settings.train.batch_size
    mixes = settings.mix.name != "none" or settings.mask.fill == ANOTHER_IMAGE
    rows = np.arange(size if mixes else min(count, size))  # A partner may be in any row.
    indices = examples.indices_at(seed, rows)
    batch = stack([examples.make_at(seed, i, row) for row, i in enumerate(indices.tolist())])
    batch |= examples.marks(seed, indices, rows)
    # At full progress, so that a mask whose probability rises from zero can be seen.
    augment = functools.partial(training_inputs, task)
    inputs = jax.device_get(run_once(augment, seed, 0, batch, rows, 1.0))
    inputs, batch, indices = jax.tree.map(lambda array: array[:count], (inputs, batch, indices))
    seen = {}
    for key, label in (("image", "training input"), ("reuse", "reuse input")):
        if key in inputs:
            seen[label] = np.asarray(task.normalisation.undo(inputs[key]))
    return FirstBatch(indices, batch, inputs, seen)


def preview_batch(config: ConfigDict, count: int, methods: Sequence[str]) -> Figure:
    """Draws the first images of the first training batch, as the network gets them.

    Args:
        config: As for `train`.
        count: The most images to draw.
        methods: Masks, MaskAnyNet's strategies, mixing methods and policies, to draw in further
            rows. `a+b` combines two.

    Returns:
        A figure with a column for each image.
    """
    settings = resolve(config)
    settings.refuse_idle(spared=OF_THE_MASKS)
    dataset = settings.open_dataset()
    task = settings.task_class(settings, dataset.class_names)
    say(dataset.summary)
    indices, batch, inputs, seen = first_batch(settings, task, task.examples(dataset)[0], count)
    files = [Path(dataset.train.name(index)).name for index in indices.tolist()]
    names, more_rows = task.preview_captions(batch, files), task.preview_rows(inputs, seen)
    return _preview(settings, inputs["unmasked"], names, methods, more_rows, inputs.get("valid"))


def preview_files(config: ConfigDict, paths: Sequence[str], methods: Sequence[str]) -> Figure:
    """Draws images as evaluation would see them, with what masks do to them.

    Args:
        config: Gives the size, the seed and the masks' options.
        paths: The image files.
        methods: As for `preview_batch`.

    Returns:
        A figure with a column for each image.
    """
    settings = resolve(config)
    settings.refuse_idle(spared=OF_THE_MASKS)
    source, resizer = FileSource.unlabelled(paths), builders.build_resizer(settings)
    source = dataclasses.replace(source, scaling=scaling_of(source, settings.data))
    images = np.stack([resizer.read(source, i) for i in range(len(paths))])
    return _preview(settings, images, [Path(path).name for path in paths], methods, {})


def _preview(
    settings: Settings,
    images: np.ndarray,
    names: Sequence[str],
    methods: Sequence[str],
    more_rows: HostArrays,
    valid: np.ndarray | None = None,
) -> Figure:
    """Uint8 `[N, H, W, 3]` images above their partition, scores, GBGM mask and `methods`."""
    key = Stream.MASKS.key(settings.seed)
    jobs = [functools.partial(_gbgm_rows, settings, key, images, valid)]
    jobs += [functools.partial(_method_rows, settings, key, images, valid, m) for m in methods]
    rows = {"image": list(images), **{label: list(row) for label, row in more_rows.items()}}
    # Nearly all of the time is compiling, which other threads need not wait for.
    for more in in_parallel(lambda index: jobs[index](), range(len(jobs)), workers=None):
        rows |= more
    return picture_table(rows, {"image": names})


def _gbgm_rows(
    settings: Settings, key: jax.Array, images: np.ndarray, valid: np.ndarray | None
) -> dict[str, list[np.ndarray]]:
    """The steps from `images` to their GBGM masks."""
    options = settings.mask.arguments("gbgm")

    def measured(images: jax.Array) -> tuple[jax.Array, jax.Array]:
        balls = masks.granular_balls(images, min_size=max(2, images.shape[1] // 64))
        scores = masks.block_scores(
            images, block_size=options["block_size"], score=options["score"]
        )
        return balls, scores

    balls, scores = jax.device_get(run_once(measured, images))
    keep = np.asarray(_keep(settings, "gbgm", key, jax.device_put(images), valid), np.uint8)
    return {
        "granular balls": list(map(_outlined, images, balls)),
        "block scores": list(map(heat_map, scores)),
        "gbgm mask": list(np.repeat(255 * keep[..., None], 3, -1)),
    }


def _keep(
    settings: Settings, name: str, key: jax.Array, images: jax.Array, valid: np.ndarray | None
) -> jax.Array:
    """The mask of this `name` for every image, called on one at a time as the trainer does."""
    always = Masking(builders.mask_function(settings.mask, name))
    return run_once(jax.vmap(always), jax.random.split(key, len(images)), images, valid)


def _method_rows(
    settings: Settings, key: jax.Array, images: np.ndarray, valid: np.ndarray | None, name: str
) -> dict[str, list[np.ndarray]]:
    """What one method makes of `images`. The parts of `a+b` act in the trainer's order."""
    normalisation, parts = Normalisation(settings.data.mean, settings.data.std), name.split("+")
    fill = ANOTHER_IMAGE if "fill_image" in parts else settings.mask.fill
    parts = [part for part in parts if part != "fill_image"]
    policies = [part for part in parts if part in (*POLICY_FUNCTIONS, "autoaugment")]
    mixes = [
        p for p in parts if p in MIXES or (is_users(p) and is_mixing(builders.users_function(p)))
    ]
    hiding = [part for part in parts if part not in policies + mixes]
    require(max(map(len, (policies, mixes, hiding))) < 2, f"{name} has two parts of one kind")
    needs_others = mixes or (hiding and fill == ANOTHER_IMAGE)
    require(len(images) > 1 or not needs_others, f"{name} mixes images, so it needs two or more")

    shown, labels = jax.device_put((images, np.eye(len(images), dtype=np.float32)))
    label, rows = name, {}
    for policy in policies:
        policy = autoaugment_policy(images.shape[1]) if policy == "autoaugment" else policy
        options = dataclasses.replace(settings.augment, policy=policy).policy_arguments
        shown = run_once(functools.partial(POLICY_FUNCTIONS[policy][0], **options), key, shown)
    for mix in mixes:
        mixing = builders.build_mixing(dataclasses.replace(settings.mix, name=mix, prob=1.0))
        assert mixing is not None
        shown, labels = run_once(mixing, key, shown, labels)
    for mask in hiding:
        if mask in STRATEGIES:
            reuse = functools.partial(
                builders.reuse_function(settings.model.maskanynet), strategy=mask
            )
            keep, rows[f"{name}\nreuse image"] = run_once(reuse, key, shown)
        else:
            keep = _keep(settings, mask, key, shown, valid)
        if fill == ANOTHER_IMAGE:
            shown, labels = mix_masked(key, shown, labels, keep)
        else:
            shown = normalisation.undo(normalisation.masked(key, shown, keep, fill))
            label += f"\n{1 - np.mean(np.asarray(keep)):.0%} removed"
    if needs_others and "\n" not in label:
        label += f"\n{np.asarray(labels).diagonal().mean():.0%} own label"
    return {title: list(np.asarray(row)) for title, row in {label: shown, **rows}.items()}


def _outlined(image: np.ndarray, balls: np.ndarray) -> np.ndarray:
    """Enlarges a small image first, so that the lines stay thin."""
    zoom = -(-224 // len(image))
    image, balls = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (in_rgb(image), balls))
    edges = np.zeros(balls.shape, bool)
    edges[1:] = balls[1:] != balls[:-1]
    edges[:, 1:] |= balls[:, 1:] != balls[:, :-1]
    image[edges] = image[edges] // 2 + np.array(_OUTLINE, np.uint8) // 2
    return image
