"""The wide, shallow network of airbench (Keller Jordan, arXiv 2404.00498), for small images.

The original crops a border at the whitening and at each pool. This one pads, as every family here
does, so that a grid at stride `s` has `ceil(side / s)` cells. Its whitening has no learned bias,
whose gradient would take a seventh of a step on a CPU.
"""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.backbone import CONSTANTS, Backbone, Stage, on_grid
from gbgm_jax.models.layers.basic import batch_norm, conv, gelu, max_pool
from gbgm_jax.models.layers.cpu_forms.products import flat_product
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT

_LEAST_VARIANCE = 5e-4  # Keeps the whitening from blowing up directions that hold only noise.


class Airbench(Backbone):
    """Whitened 2x2 patches, and then groups of two convolutions and a pool.

    Attributes:
        widths: The channels of each group. Every group halves the grid.
    """

    widths: Sequence[int] = (64, 256, 256)

    fits_to_images = True
    has_stochastic_depth = False

    @nn.nowrap
    def stages(self) -> list[Stage]:
        stages = [Stage(2 * 4 * self.in_channels, 1, {"stem": on_grid(_stem)})]
        for number, width in enumerate(self.widths, start=1):
            stages.append(Stage(width, 2**number, {f"group{number}": on_grid(_group, width=width)}))
        return stages

    @nn.nowrap
    def pool(self, grid: jax.Array) -> jax.Array:
        """Takes each channel's maximum, where other families take its mean."""
        return grid.max((1, 2)).astype(jnp.float32)


class _Whitening(nn.Module):
    """Projects each 2x2 patch onto the patches' scaled eigenvectors, and onto their negatives."""

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        padded = jnp.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)), "edge")
        corners = [padded[:, :-1, :-1], padded[:, :-1, 1:], padded[:, 1:, :-1], padded[:, 1:, 1:]]
        patches = jnp.concatenate(corners, axis=-1).astype(jnp.float32)
        basis = self.variable(CONSTANTS, "basis", jnp.eye, patches.shape[-1])
        if self.is_mutable_collection(CONSTANTS) and not self.is_initializing():
            basis.value = _whitening_basis(patches.reshape(-1, patches.shape[-1]))
        both_signs = jnp.hstack([basis.value, -basis.value])
        return flat_product(patches, both_signs).astype(images.dtype)


def _whitening_basis(patches: jax.Array) -> jax.Array:
    moments = jnp.matmul(patches.T, patches, precision="highest") / len(patches)
    variances, directions = jnp.linalg.eigh(moments)
    return directions / jnp.sqrt(variances + _LEAST_VARIANCE)


def _stem(x: jax.Array, train: bool) -> jax.Array:
    return gelu(_Whitening(name="whiten")(x))


@functools.partial(jax.jit, static_argnums=1)
def _with_copies(kernel: jax.Array, copied: int) -> jax.Array:
    identity = jnp.zeros_like(kernel[..., :copied]).at[1, 1].set(jnp.eye(kernel.shape[2], copied))
    return kernel.at[..., :copied].set(identity)


def _passing_through(
    key: jax.Array, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None
) -> jax.Array:
    """A 3x3 kernel whose first outputs copy its inputs, and whose others are random."""
    return _with_copies(FAN_IN_INIT(key, shape, dtype, out_sharding), min(shape[2:]))


def _group(x: jax.Array, train: bool, width: int) -> jax.Array:
    def activated(y: jax.Array, name: str) -> jax.Array:
        return gelu(batch_norm(y, train, name=name, momentum=0.6, scale=False))

    x = activated(max_pool(conv(x, width, 3, init=_passing_through, name="conv1"), 2), "bn1")
    return activated(conv(x, width, 3, init=_passing_through, name="conv2"), "bn2")
