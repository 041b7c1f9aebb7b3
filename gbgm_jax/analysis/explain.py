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

from gbgm_jax.data import Source
from gbgm_jax.data.class_matching import match_classes
from gbgm_jax.errors import require
from gbgm_jax.models import Network
from gbgm_jax.models.backbone import Features, Scope
from gbgm_jax.models.layers.transformer import ATTENTION_NORM
from gbgm_jax.models.network import REUSE
from gbgm_jax.pictures.figures import heat_map, picture_table
from gbgm_jax.train.trained import Trained
from gbgm_jax.trees import Variables


def _run_with_probes(
    model: Network, variables: Variables, images: jax.Array, probes: Mapping[str, jax.Array]
) -> tuple[jax.Array, dict[str, Features]]:
    """The logits, and the features after each block, with that block's probe added to the grid.

    The normalised tokens that enter a block's attention are there too, as `<block>/attention`.
    """
    seen: dict[str, Features] = {}

    def probed(name: str, features: Features) -> Features:
        seen[name] = dataclasses.replace(features, grid=features.grid + probes.get(name, 0))
        return seen[name]

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, module = call(*args, **kwargs), context.module
        if context.method_name != "__call__" or REUSE in module.path:
            return output
        if isinstance(module, Scope):
            return probed(module.name or "", output)
        if module.name == ATTENTION_NORM and output.ndim == 3 and seen:
            before = next(reversed(seen.values()))
            return probed(f"{module.path[-2]}/attention", before.with_tokens(output)).tokens()
        return output

    with nn.intercept_methods(intercept):
        return jnp.asarray(model.apply(variables, images)), seen


def grad_cam(
    model: Network,
    variables: Variables,
    images: jax.Array,
    target: int | None = None,
    activation: Callable[[jax.Array], jax.Array] = jax.nn.softmax,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maps as `[N, h, w]`, with the classes that they explain and those classes' probabilities.

    `images` are normalised. Without a `target`, each image's predicted class is explained. The
    map is taken on the last grid. Where the head reads a class token, that grid has no effect,
    so it is taken on the input of the last attention. `activation` gives the probabilities.
    """
    blocks = [name for stage in model.backbone.stages() for name in stage.blocks]
    run = functools.partial(_run_with_probes, model)

    @jax.jit
    def maps(variables: Variables, images: jax.Array) -> tuple[jax.Array, ...]:
        shapes = jax.eval_shape(run, variables, images, {})[1]
        attentions = [f"{name}/attention" for name in blocks if f"{name}/attention" in shapes]
        reads_a_token = attentions and shapes[blocks[-1]].prefix is not None
        name = attentions[-1] if reads_a_token else blocks[-1]
        logits, pull_back, seen = jax.vjp(
            lambda probe: run(variables, images, {name: probe}),
            jnp.zeros_like(shapes[name].grid),
            has_aux=True,
        )
        classes = logits.argmax(-1) if target is None else jnp.full(len(images), target)
        chosen = jax.nn.one_hot(classes, model.num_classes)
        weights = pull_back(chosen)[0].mean((1, 2), keepdims=True)
        cams = nn.relu((weights * seen[name].grid).sum(-1))
        return cams, classes, (activation(logits) * chosen).sum(-1)

    cams, classes, probabilities = jax.device_get(maps(variables, images))
    return cams, classes, probabilities


def feature_maps(model: Network, variables: Variables, images: jax.Array) -> list[np.ndarray]:
    """For each stage, how far each position's features are from their mean, as `[N, h, w]`."""

    @jax.jit
    def maps(variables: Variables, images: jax.Array) -> list[jax.Array]:
        seen = _run_with_probes(model, variables, images, {})[1]
        grids = [seen[list(stage.blocks)[-1]].grid for stage in model.backbone.stages()]
        return [jnp.abs(grid - grid.mean((1, 2), keepdims=True)).mean(-1) for grid in grids]

    return jax.device_get(maps(variables, images))


def _caption(name: str, probability: float) -> str:
    short = f"class {name}" if name.isdecimal() else name.partition(",")[0]
    return f"{short}: {probability:.0%}"


def _without_outliers(values: np.ndarray) -> np.ndarray:
    """Transformers keep a few tokens with huge norms, which would leave all the rest dark."""
    return np.minimum(values, np.percentile(values, 94)) - values.min()


def _class_number(target: str, names: Sequence[str], label: str) -> int:
    number = names.index(target) if target in names else int(match_classes([target], names, [])[0])
    require(number >= 0, f"{label} has no class {target!r}")
    return number


def explain(
    models: Mapping[str, Trained], source: Source, target: str | None = None
) -> tuple[Figure, Figure]:
    """Draws where classifiers look.

    Args:
        models: From `load_trained`, by the labels of their rows.
        source: The images.
        target: The class to explain, by its name or number; by default each image's predicted one.

    Returns:
        A Grad-CAM figure and a feature-map figure, with the models' rows next to each other.
    """
    cam_rows: dict[str, Sequence[np.ndarray]] = {}
    stage_rows: dict[tuple[int, str], Sequence[np.ndarray]] = {}
    indices = range(len(source))
    captions = {"image": [Path(source.name(index)).name for index in indices]}
    for label, trained in models.items():
        task, names = trained.task, list(trained.class_names)
        number = None if target is None else _class_number(target, names, label)
        resize = task.resizer
        images = np.stack([resize.read(source, i) for i in indices])
        inputs = task.network_inputs(task.normalisation(images)).astype(jnp.float32)
        activation = getattr(task, "activation", jax.nn.softmax)
        cams, classes, probabilities = grad_cam(
            task.model, trained.variables, inputs, number, activation
        )
        enlarged = np.asarray(jax.image.resize(cams, images.shape[:3], "bilinear"))
        cam_rows.setdefault("image", list(images))
        cam_rows[label] = list(map(heat_map, enlarged, images))
        captions[label] = list(map(_caption, (names[c] for c in classes), probabilities))
        for stage, maps in enumerate(feature_maps(task.model, trained.variables, inputs)):
            stage_rows[stage, label] = [heat_map(_without_outliers(one)) for one in maps]
    ordered = sorted(stage_rows, key=lambda row: row[0])
    by_stage = {f"{label}\nstage {stage}": stage_rows[stage, label] for stage, label in ordered}
    features = picture_table({"image": cam_rows["image"], **by_stage}, {"image": captions["image"]})
    return picture_table(cam_rows, captions), features
