"""Grad-CAM and feature maps (MaskAnyNet's Figures 5 and 6), for any backbone."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from gbgm_jax.analysis.figures import heat_map, picture_table
from gbgm_jax.errors import require
from gbgm_jax.models import Classifier
from gbgm_jax.models.backbone import Scope
from gbgm_jax.models.classifier import Variables
from gbgm_jax.models.maskanynet import REUSE
from gbgm_jax.train.trained import Trained


def _run_with_probes(
    model: Classifier, variables: Variables, images: jax.Array, probes: Mapping[str, jax.Array]
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The logits, and the grid after each block, to which that block's probe has been added."""
    grids = {}

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, module = call(*args, **kwargs), context.module
        if (
            isinstance(module, Scope)
            and context.method_name == "__call__"
            and REUSE not in module.path
        ):
            name = module.path[-1]
            grids[name] = output.grid + probes.get(name, 0)
            return dataclasses.replace(output, grid=grids[name])
        return output

    with nn.intercept_methods(intercept):
        return jnp.asarray(model.apply(variables, images)), grids


def grad_cam(
    model: Classifier, variables: Variables, images: jax.Array, target: int | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maps as `[N, h, w]`, with the classes that they explain and those classes' probabilities.

    `images` are normalised. Without a `target`, each image's predicted class is explained. The
    map is taken after the last block whose grid still affects the logits: for a model that reads
    a class token, that is the input of its last attention.
    """
    names = [name for stage in model.backbone.stages() for name in stage.blocks]
    run = functools.partial(_run_with_probes, model)

    @jax.jit
    def maps(variables: Variables, images: jax.Array) -> tuple[Any, ...]:
        shapes = jax.eval_shape(run, variables, images, {})[1]
        probes = {name: jnp.zeros_like(shapes[name]) for name in names[-3:]}
        logits, pull_back, grids = jax.vjp(
            lambda p: run(variables, images, p), probes, has_aux=True
        )
        classes = logits.argmax(-1) if target is None else jnp.full(len(images), target)
        chosen = jax.nn.one_hot(classes, model.num_classes)
        weights = {n: g.mean((1, 2), keepdims=True) for n, g in pull_back(chosen)[0].items()}
        cams = {n: (nn.relu((w * grids[n]).sum(-1)), w.any()) for n, w in weights.items()}
        return cams, classes, (jax.nn.softmax(logits) * chosen).sum(-1)

    cams, classes, probabilities = jax.device_get(maps(variables, images))
    last = next((name for name in reversed(names[-3:]) if cams[name][1]), names[-1])
    return cams[last][0], classes, probabilities


def feature_maps(model: Classifier, variables: Variables, images: jax.Array) -> list[np.ndarray]:
    """For each stage, how far each position's features are from their mean, as `[N, h, w]`."""

    @jax.jit
    def maps(variables: Variables, images: jax.Array) -> list[jax.Array]:
        grids = _run_with_probes(model, variables, images, {})[1]
        outputs = [grids[list(stage.blocks)[-1]] for stage in model.backbone.stages()]
        return [jnp.abs(grid - grid.mean((1, 2), keepdims=True)).mean(-1) for grid in outputs]

    return jax.device_get(maps(variables, images))


def explain(
    models: Mapping[str, Trained], paths: Sequence[str], target: str | None = None
) -> tuple[Figure, Figure]:
    """A Grad-CAM figure and a feature-map figure, with the models' rows next to each other."""
    cam_rows: dict[str, Sequence[np.ndarray]] = {}
    stage_rows: dict[tuple[int, str], Sequence[np.ndarray]] = {}
    captions = {"image": [Path(path).name for path in paths]}
    for label, trained in models.items():
        task, names = trained.task, list(trained.class_names)
        require(target is None or target in names, f"{label} has no class {target!r}")
        images = np.stack([task.resizer.load(path) for path in paths])
        inputs = task.network_inputs(task.normalisation(images)).astype(jnp.float32)
        number = None if target is None else names.index(target)
        cams, classes, probabilities = grad_cam(task.model, trained.variables, inputs, number)
        enlarged = np.asarray(jax.image.resize(cams, images.shape[:3], "bilinear"))
        cam_rows.setdefault("image", list(images))
        cam_rows[label] = list(map(heat_map, enlarged, images))
        captions[label] = [
            f"{names[c]} {p:.0%}" for c, p in zip(classes, probabilities, strict=True)
        ]
        for stage, maps in enumerate(feature_maps(task.model, trained.variables, inputs)):
            stage_rows[stage, label] = [heat_map(one - one.min()) for one in maps]
    ordered = sorted(stage_rows, key=lambda row: row[0])
    by_stage = {f"{label}\nstage {stage}": stage_rows[stage, label] for stage, label in ordered}
    first = {"image": cam_rows["image"]}
    return picture_table(cam_rows, captions), picture_table(
        first | by_stage, {"image": captions["image"]}
    )
