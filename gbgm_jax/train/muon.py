"""Muon for a backbone's kernels, with SGD for everything else."""

import jax
import jax.numpy as jnp
import optax
from optax.contrib import MuonDimensionNumbers

from gbgm_jax.train.options import MuonOptions
from gbgm_jax.trees import Tree

_MOST_AXES = 4  # Of one kernel. Scanned blocks stack theirs on one more.


def muon(
    options: MuonOptions, sgd: optax.GradientTransformation, weight_decay: float
) -> optax.GradientTransformation:
    """Directions, which the learning rate has yet to scale.

    Args:
        options: The config's `train.muon`.
        sgd: What trains the head, a decoder, and the backbone's biases, norms and tables.
        weight_decay: For the backbone's kernels, unless `options.max_norm` holds them instead.
    """
    kernels = optax.named_chain(
        (
            "orthogonal",
            optax.contrib.scale_by_muon(
                ns_steps=options.iterations,
                beta=options.momentum,
                weight_dimension_numbers=lambda tree: jax.tree.map(_as_matrices, tree),
            ),
        ),
        ("decay", optax.add_decayed_weights(0.0 if options.max_norm else weight_decay)),
    )
    biases = optax.named_chain(("sgd", sgd), ("faster", optax.scale(options.bias_rate)))
    return optax.partition({"kernels": kernels, "biases": biases, "head": sgd}, _groups)


def limit_kernel_norms(most: float) -> optax.GradientTransformation:
    """Adds to finished updates what shrinks each backbone kernel to `most * sqrt(outputs)`.

    BatchNorm makes a kernel's size irrelevant to the network, so this fixes the size of a step
    relative to it. Smaller kernels are left alone, since some start at zero on purpose.
    """

    def limited(group: str, update: jax.Array, kernel: jax.Array) -> jax.Array:
        if group != "kernels":
            return update
        axes = (*_as_matrices(kernel).reduction_axis, -1)
        size = jnp.sqrt(jnp.square(kernel).sum(axes, keepdims=True) / kernel.shape[-1])
        return update - kernel * (1 - most / jnp.maximum(size, most))

    return optax.stateless(
        lambda updates, params: jax.tree.map(limited, _groups(params), updates, params)
    )


def _as_matrices(kernel: jax.Array) -> MuonDimensionNumbers:
    return MuonDimensionNumbers(tuple(range(-min(kernel.ndim, _MOST_AXES), -1)), -1)


def _groups(params: Tree) -> Tree:
    def group(path: jax.tree_util.KeyPath, _: jax.Array) -> str:
        names = [entry.key for entry in path]
        if "backbone" not in names:
            return "head"
        return "kernels" if names[-1] == "kernel" else "biases"

    return jax.tree.map_with_path(group, params)
