"""What the masks do to a set of images (GBGM's Figures 1, 3 and 4; MaskAnyNet's 3)."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from gbgm_jax import masks
from gbgm_jax.augment.pipeline import Normalisation, takes_valid
from gbgm_jax.config import Settings, resolve
from gbgm_jax.data import FileSource
from gbgm_jax.data.decode.deep_images import Scaling
from gbgm_jax.data.levels import find_scaling
from gbgm_jax.data.loader import shuffled_indices, stack
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.pictures.figures import heat_map, picture_table
from gbgm_jax.progress import say
from gbgm_jax.streams import Stream
from gbgm_jax.tasks import builders
from gbgm_jax.train.step import training_inputs
from gbgm_jax.trees import HostArrays

OF_THE_MASKS = ("mask.", "model.maskanynet.")  # A preview reads these, whichever mask is chosen.
_OUTLINE = (255, 214, 0)


def preview_batch(config: ConfigDict, count: int, methods: Sequence[str]) -> Figure:
    """Draws the first images of the first training batch, as the network gets them.

    Args:
        config: As for `train`.
        count: The most images to draw.
        methods: Masks, or MaskAnyNet's strategies, to draw in further rows.

    Returns:
        A figure with a column for each image.
    """
    settings = resolve(config)
    settings.refuse_idle(spared=OF_THE_MASKS)
    dataset, seed = settings.open_dataset(), settings.seed
    task = settings.task_class(settings, dataset.class_names)
    examples = task.examples(dataset)[0]
    say(dataset.summary)
    rows = np.arange(min(count, settings.train.batch_size))
    indices = shuffled_indices(seed, examples.count, rows)
    batch = stack([examples.make_at(seed, i, row) for row, i in enumerate(indices.tolist())])
    batch |= examples.marks(seed, indices, rows)
    # At full progress, so that a mask whose probability rises from zero can be seen.
    augment = jax.jit(functools.partial(training_inputs, task))
    inputs = jax.device_get(augment(seed, 0, batch, rows, 1.0))
    seen = {}
    for key, label in (("image", "training input"), ("reuse", "reuse input")):
        if key in inputs:
            seen[label] = np.asarray(task.normalisation.undo(inputs[key]))
    files = [Path(dataset.train.name(index)).name for index in indices.tolist()]
    names, more_rows = task.preview_captions(batch, files), task.preview_rows(inputs, seen)
    return _preview(settings, inputs["unmasked"], names, methods, more_rows, inputs.get("valid"))


def preview_files(config: ConfigDict, paths: Sequence[str], methods: Sequence[str]) -> Figure:
    """Draws images as evaluation would see them, with what masks do to them.

    Args:
        config: Gives the size, the seed and the masks' options.
        paths: The image files.
        methods: Masks, or MaskAnyNet's strategies, to draw in a row each.

    Returns:
        A figure with a column for each image.
    """
    settings = resolve(config)
    settings.refuse_idle(spared=OF_THE_MASKS)
    scaling, resizer = Scaling(settings.data.levels), builders.build_resizer(settings)
    if not scaling.levels:
        scaling = find_scaling(FileSource.unlabelled(paths), settings.data.workers)
    images = np.stack([resizer.load(path, scaling) for path in paths])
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
    options = settings.mask.arguments("gbgm")
    scores = functools.partial(
        masks.block_scores, block_size=options["block_size"], score=options["score"]
    )
    balls = jax.jit(functools.partial(masks.granular_balls, min_size=max(2, images.shape[1] // 64)))
    keep = builders.mask_function(settings.mask, "gbgm")(key, images, valid=valid)
    rows = {
        "image": list(images),
        **{label: list(pictures) for label, pictures in more_rows.items()},
        "granular balls": list(map(_outlined, images, np.asarray(balls(images)))),
        "block scores": [heat_map(one) for one in np.asarray(jax.jit(scores)(images))],
        "gbgm mask": list(np.repeat(255 * np.asarray(keep, np.uint8)[..., None], 3, -1)),
    }
    normalisation = Normalisation(settings.data.mean, settings.data.std)
    for name in methods:
        reused = None
        if name in STRATEGIES:
            keep, reused = builders.reuse_function(settings.model.maskanynet)(
                key, images, strategy=name
            )
        else:
            function = builders.mask_function(settings.mask, name)
            padding = {"valid": valid} if takes_valid(function) else {}
            keep = function(key, images, **padding)
        masked = normalisation.undo(normalisation.masked(key, images, keep, settings.mask.fill))
        rows[f"{name}\n{1 - float(keep.mean()):.0%} removed"] = list(np.asarray(masked))
        if reused is not None:
            rows[f"{name}\nreuse image"] = list(np.asarray(reused))
    return picture_table(rows, {"image": names})


def _outlined(image: np.ndarray, balls: np.ndarray) -> np.ndarray:
    """Enlarges a small image first, so that the lines stay thin."""
    zoom = -(-224 // len(image))
    image, balls = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (image, balls))
    edges = np.zeros(balls.shape, bool)
    edges[1:] = balls[1:] != balls[:-1]
    edges[:, 1:] |= balls[:, 1:] != balls[:, :-1]
    image[edges] = image[edges] // 2 + np.array(_OUTLINE, np.uint8) // 2
    return image
