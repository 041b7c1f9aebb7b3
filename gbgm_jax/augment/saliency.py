"""Where an image stands out most from its surroundings."""

import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.masks.blocks import Grid, scaled

_REACHES = (12, 24, 28, 48, 56, 112)  # In pixels, as in OpenCV's fine-grained detector.
_CELLS = 32  # Along the shorter side.


def most_salient(image: jax.Array) -> jax.Array:
    """The row and the column of the most salient point of one `[H, W, C]` image, as int32 `[2]`.

    Saliency is the distance of a smoothed grey level from the means of six surrounding squares.
    It is found on cells, about 32 to a side, so a large image costs one pass.
    """
    grid = Grid.over(image, scaled(image, 1, at_side=_CELLS))
    grey = grid.sum(image, jnp.float32) / grid.areas
    rows, cols = ((edges[:-1] + edges[1:]) // 2 for edges in (grid.rows, grid.cols))

    def mean_within(reach: int) -> jax.Array:
        down, across = (np.abs(places[:, None] - places) <= reach for places in (rows, cols))
        down, across = (near / near.sum(1, keepdims=True) for near in (down, across))
        return jnp.einsum("ih,hw,jw->ij", down, grey, across, precision="highest")

    centre = mean_within(int(grid.rows[1]))
    saliency = sum(jnp.abs(centre - mean_within(reach)) for reach in _REACHES)
    row, col = jnp.unravel_index(jnp.argmax(jnp.asarray(saliency)), grid.shape)
    return jnp.stack([jnp.asarray(rows)[row], jnp.asarray(cols)[col]])
