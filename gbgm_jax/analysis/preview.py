"""What the masks do to a set of images (GBGM's Figures 1, 3 and 4; MaskAnyNet's 3)."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict
from PIL import Image

from gbgm_jax import masks
from gbgm_jax.augment.pipeline import takes_valid
from gbgm_jax.data.loader import shuffled_indices, stack
from gbgm_jax.masks.stitching import STRATEGIES
from gbgm_jax.pictures.figures import heat_map, picture_table
from gbgm_jax.pictures.images import overlay
from gbgm_jax.streams import Stream
from gbgm_jax.tasks import build_task, builders
from gbgm_jax.tasks.detection.predictions import with_boxes
from gbgm_jax.tasks.resolving import resolve_config
from gbgm_jax.tasks.splits import open_for
from gbgm_jax.tasks.tampering.predictions import highlighted
from gbgm_jax.train.step import training_inputs

_OUTLINE = (255, 214, 0)


def preview_batch(config: ConfigDict, count: int, methods: Sequence[str]) -> Figure:
    """The first images of the first training batch, as the network gets them."""
    config = resolve_config(config)
    dataset = open_for(config.data, config.task)
    task = build_task(config, dataset.class_names)
    examples = task.examples(dataset)[0]
    rows = np.arange(min(count, config.train.batch_size))
    indices = shuffled_indices(config.seed, examples.count, rows)
    batch = stack(
        [
            examples.make_at(config.seed, int(i), int(row))
            for i, row in zip(indices, rows, strict=True)
        ]
    )
    batch |= examples.marks(config.seed, indices, rows)
    # At full progress, so that a mask whose probability rises from zero can be seen.
    inputs = jax.jit(functools.partial(training_inputs, task))(config.seed, 0, batch, rows, 1.0)
    labels = {"image": "training input", "reuse": "reuse input"}
    undo = builders.build_normalisation(config).undo
    seen = {label: np.asarray(undo(inputs[key])) for key, label in labels.items() if key in inputs}
    images = np.asarray(inputs["unmasked"])
    if "labels" in inputs:
        seen = {"labels": overlay(images, np.asarray(inputs["labels"]))} | seen
    if "tampered" in inputs:
        marked = map(highlighted, images, np.asarray(inputs["tampered"]))
        dct = map(heat_map, np.minimum(inputs["evidence"].coefficients, 4))
        seen = {"labels": np.stack(list(marked))} | seen | {"DCT input": np.stack(list(dct))}
    if "boxes" in inputs:
        truth = jax.device_get((inputs["boxes"], inputs["classes"]))
        boxed = map(functools.partial(_boxed, dataset.class_names), images, *truth)
        seen = {"boxes": np.stack(list(boxed))} | seen
    if "label" in batch:
        names = [dataset.class_names[label] for label in batch["label"]]
    else:
        names = [Path(dataset.train.name(int(index))).name for index in indices]
    return _preview(config, images, names, methods, seen, inputs["valid"])


def preview_files(config: ConfigDict, paths: Sequence[str], methods: Sequence[str]) -> Figure:
    """Images as evaluation would see them, with what each of `methods` does to them."""
    config = resolve_config(config)
    images = np.stack([builders.build_resizer(config).load(path) for path in paths])
    return _preview(config, images, [Path(path).name for path in paths], methods)


def _preview(
    config: ConfigDict,
    images: np.ndarray,
    names: Sequence[str],
    methods: Sequence[str],
    more_rows: dict[str, np.ndarray] | None = None,
    valid: jax.Array | None = None,
) -> Figure:
    """Uint8 `[N, H, W, 3]` images above their partition, scores, GBGM mask and `methods`."""
    key = Stream.MASKS.key(config.seed)
    options = config.mask.gbgm
    scores = functools.partial(
        masks.block_scores, block_size=options.block_size, score=options.score
    )
    balls = jax.jit(functools.partial(masks.granular_balls, min_size=max(2, images.shape[1] // 64)))
    keep = builders.mask_function(config.mask, "gbgm")(key, images, valid=valid)
    rows = {
        "image": list(images),
        **{label: list(pictures) for label, pictures in (more_rows or {}).items()},
        "granular balls": list(map(_outlined, images, np.asarray(balls(images)))),
        "block scores": [heat_map(one) for one in np.asarray(jax.jit(scores)(images))],
        "gbgm mask": list(np.repeat(255 * np.asarray(keep, np.uint8)[..., None], 3, -1)),
    }
    normalisation = builders.build_normalisation(config)
    for name in methods:
        reused = None
        if name in STRATEGIES:
            keep, reused = builders.reuse_function(config)(key, images, strategy=name)
        else:
            function = builders.mask_function(config.mask, name)
            keep = function(key, images, **{"valid": valid} if takes_valid(function) else {})
        masked = normalisation.undo(normalisation.masked(key, images, keep, config.mask.fill))
        rows[f"{name}\n{1 - float(keep.mean()):.0%} removed"] = list(np.asarray(masked))
        if reused is not None:
            rows[f"{name}\nreuse image"] = list(np.asarray(reused))
    return picture_table(rows, {"image": names})


def _boxed(
    names: Sequence[str], image: np.ndarray, boxes: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    boxes, classes = boxes[classes >= 0], classes[classes >= 0]
    return np.asarray(
        with_boxes(Image.fromarray(image), boxes, classes, [names[n] for n in classes])
    )


def _outlined(image: np.ndarray, balls: np.ndarray) -> np.ndarray:
    """Enlarges a small image first, so that the lines stay thin."""
    zoom = -(-224 // len(image))
    image, balls = (a.repeat(zoom, 0).repeat(zoom, 1) for a in (image, balls))
    edges = np.zeros(balls.shape, bool)
    edges[1:] = balls[1:] != balls[:-1]
    edges[:, 1:] |= balls[:, 1:] != balls[:, :-1]
    image[edges] = image[edges] // 2 + np.array(_OUTLINE, np.uint8) // 2
    return image
