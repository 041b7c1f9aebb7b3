"""The Vision Transformer (Dosovitskiy et al., arXiv 2010.11929)."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.backbone import Backbone, Block, Features, Stage
from gbgm_jax.models.layers.transformer import (
    embed_patches,
    final_norm,
    self_attention,
    table,
    transformer_block,
    waves,
)

_BLOCKS_PER_STAGE = 3


class ViT(Backbone):
    """A patch embedding, and then stages of three blocks. The prefix is a class token.

    Attributes:
        patch: The side of a patch, in pixels.
        width: The channels of each token.
        heads: The number of attention heads, which divides `width`.
        depth: The number of blocks.
        norm_epsilon: That of the LayerNorms.
        fixed_positions: Use sines and cosines that are not trained as the positions, as MAE does.
    """

    patch: int
    width: int
    heads: int
    depth: int = 12
    norm_epsilon: float = 1e-6
    fixed_positions: bool = False

    head_name = "head"

    @property
    def side(self) -> int:
        """The number of patches along one side of an image of `image_size`."""
        return math.ceil(self.image_size / self.patch)

    @nn.nowrap
    def stages(self) -> list[Stage]:
        stem = partial(_embed, self.patch, self.width, self.side, self.fixed_positions)
        groups: list[dict[str, Block]] = [{"stem": stem}]
        attend = partial(self_attention, heads=self.heads)
        block = partial(transformer_block, attend=attend, epsilon=self.norm_epsilon)
        for index, rate in enumerate(self.drop_rates(self.depth)):
            if index % _BLOCKS_PER_STAGE == 0:
                groups.append({})
            groups[-1][f"blocks.{index}"] = on_tokens(partial(block, drop_rate=rate))
        groups[-1]["top"] = on_tokens(partial(final_norm, epsilon=self.norm_epsilon))
        return [Stage(self.width, self.patch, blocks) for blocks in groups]

    @nn.nowrap
    def fit(self, name: str, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Resizes the table of positions to the new grid."""
        if not name.endswith("pos_embed") or weights.shape[-1] != shape[-1]:
            return weights
        side = math.isqrt(shape[1] - 1)
        return np.asarray(resize_positions(jnp.asarray(weights), side, side))


def resize_positions(positions: jax.Array, rows: int, cols: int) -> jax.Array:
    """Resizes `[1, 1 + side * side, C]` positions to those of a grid of `rows` x `cols`.

    The first one is the class token's, and is left as it is.
    """
    side, width = math.isqrt(positions.shape[1] - 1), positions.shape[-1]
    grid = positions[:, 1:].reshape(side, side, width)
    resized = jax.image.resize(grid, (rows, cols, width), "bicubic")
    return jnp.concatenate([positions[:, :1], resized.reshape(1, -1, width)], axis=1)


def positions(side: int, rows: int, cols: int, width: int, fixed: bool) -> jax.Array:
    """The position of each token in a grid of `rows` x `cols`, as `[1, 1 + rows * cols, width]`.

    The calling block stores them for a square grid of `side`. They are learned, unless `fixed`.
    """
    values = np.pad(waves(side, side, width), ((1, 0), (0, 0)))[None] if fixed else None
    return resize_positions(table("pos_embed", (1, 1 + side * side, width), values), rows, cols)


def _embed(
    patch: int, width: int, side: int, fixed: bool, features: Features, train: bool
) -> Features:
    grid = embed_patches(features.grid, width, patch)
    count, rows, cols, _ = grid.shape
    places = positions(side, rows, cols, width, fixed)
    token = table("cls_token", (1, 1, width)) + places[:, :1]
    grid += places[:, 1:].reshape(rows, cols, width).astype(grid.dtype)
    prefix = jnp.broadcast_to(token.astype(grid.dtype), (count, 1, width))
    return dataclasses.replace(features, grid=grid, prefix=prefix)


def on_tokens(function: Callable[[jax.Array, bool], jax.Array]) -> Block:
    """Makes a block of `function(tokens, train)`, which gets the prefix and grid as `[N, T, C]`."""
    return lambda features, train: features.with_tokens(function(features.tokens(), train))
