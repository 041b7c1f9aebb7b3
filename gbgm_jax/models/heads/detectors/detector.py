"""What the detectors share."""

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.network import Network

LEVELS = 3


class Detector(Network):
    """Returns a dict with float32 `logits`, `[N, K, classes]`, and `boxes`, corners in pixels.

    Attributes:
        frozen_norm: The backbone keeps its BatchNorm statistics in training.
    """

    num_classes: int
    frozen_norm: bool = False

    def pyramid(
        self, images: jax.Array, train: bool, reuse: jax.Array | None
    ) -> dict[int, jax.Array]:
        """The last grid at each of the three coarsest strides, from fine to coarse."""
        grids = self.grids_by_stride(images, train and not self.frozen_norm, reuse)
        return dict(list(grids.items())[-LEVELS:])


def joined(coarse: jax.Array, fine: jax.Array) -> jax.Array:
    """Their channels side by side, with each coarse cell repeated over the fine ones."""
    rows, cols = fine.shape[1:3]
    enlarged = coarse.repeat(2, 1).repeat(2, 2)[:, :rows, :cols]
    return jnp.concatenate([enlarged, fine], -1)


def cell_centres(grid: jax.Array) -> np.ndarray:
    """`[H * W, 2]`: each cell's x and y, in cells."""
    return np.indices(grid.shape[1:3], np.float32)[::-1].reshape(2, -1).T + 0.5


def as_tokens(grids: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([grid.reshape(len(grid), -1, grid.shape[3]) for grid in grids], 1)
