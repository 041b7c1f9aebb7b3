"""The Vision Transformer (Dosovitskiy et al., arXiv 2010.11929)."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer

from gbgm_jax.errors import require_choice
from gbgm_jax.models.backbone import Backbone, Block, Features, Stage
from gbgm_jax.models.layers.initialisers import DENSE_INIT, LECUN_INIT, XAVIER_INIT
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
        layer_scale: End each branch in a learned factor for each channel, as DINOv2 does.
        prefixes: 1, or 2 for DeiT's distillation token after the class token.
        pooling: What a classifier reads: the class `token`, all prefix `tokens`, the `mean` of the
            patches, or `token_and_mean`.
        plain_bicubic: Resize pretrained positions as transformers does, and not as timm does.
        xavier: Start every kernel from Xavier's uniform distribution, as MAE does.
    """

    patch: int
    width: int
    heads: int
    depth: int = 12
    norm_epsilon: float = 1e-6
    fixed_positions: bool = False
    layer_scale: bool = False
    prefixes: int = 1
    pooling: str = "token"
    plain_bicubic: bool = False
    xavier: bool = False

    head_name = "head"

    @property
    def side(self) -> int:
        """The number of patches along one side of an image of `image_size`."""
        return math.ceil(self.image_size / self.patch)

    @property
    def dense_init(self) -> Initializer:
        """How the kernels of its linear layers start."""
        return XAVIER_INIT if self.xavier else DENSE_INIT

    @nn.nowrap
    def _embed(self, features: Features, train: bool) -> Features:
        width, prefixes = self.width, self.prefixes
        init = XAVIER_INIT if self.xavier else LECUN_INIT
        grid = embed_patches(features.grid, width, self.patch, init=init)
        count, rows, cols, _ = grid.shape
        places = positions(self.side, rows, cols, width, self.fixed_positions, prefixes)
        tokens = [table(name, (1, 1, width)) for name in ("cls_token", "dist_token")[:prefixes]]
        prefix = (jnp.concatenate(tokens, axis=1) + places[:, :prefixes]).astype(grid.dtype)
        grid += places[:, prefixes:].reshape(rows, cols, width).astype(grid.dtype)
        return dataclasses.replace(features, grid=grid, prefix=prefix.repeat(count, axis=0))

    @nn.nowrap
    def stages(self) -> list[Stage]:
        groups: list[dict[str, Block]] = [{"stem": self._embed}]
        attend = partial(self_attention, heads=self.heads, init=self.dense_init)
        block = partial(
            transformer_block,
            attend=attend,
            epsilon=self.norm_epsilon,
            layer_scale=self.layer_scale,
            init=self.dense_init,
        )
        for index, rate in enumerate(self.drop_rates(self.depth)):
            if index % _BLOCKS_PER_STAGE == 0:
                groups.append({})
            groups[-1][f"blocks.{index}"] = on_tokens(partial(block, drop_rate=rate))
        groups[-1]["top"] = on_tokens(partial(final_norm, epsilon=self.norm_epsilon))
        return [Stage(self.width, self.patch, blocks) for blocks in groups]

    @nn.nowrap
    def pooled(self, features: Features) -> jax.Array:
        require_choice("pooling", self.pooling, ("token", "tokens", "mean", "token_and_mean"))
        if self.pooling == "mean":
            return self.pool(features.grid)
        token = super().pooled(features)
        if self.pooling == "tokens":
            return jnp.asarray(features.prefix, jnp.float32).reshape(len(token), -1)
        return token if self.pooling == "token" else jnp.hstack([token, self.pool(features.grid)])

    @nn.nowrap
    def fit(self, name: str, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Resizes the table of positions to the new grid."""
        if not name.endswith("pos_embed") or weights.shape[-1] != shape[-1]:
            return weights
        side = math.isqrt(shape[1] - self.prefixes)
        if not self.plain_bicubic:
            return np.asarray(resize_positions(jnp.asarray(weights), side, side, self.prefixes))
        prefix, grid = np.split(weights[0], [self.prefixes])
        taps = _bicubic_taps(math.isqrt(len(grid)), side)
        grid = grid.reshape(taps.shape[1], taps.shape[1], -1)
        grid = np.einsum("ay,bx,yxc->abc", taps, taps, grid, optimize=True)
        return np.vstack([prefix, grid.reshape(side * side, -1)], dtype=np.float32)[None]


def _bicubic_taps(old: int, new: int) -> np.ndarray:
    """`[new, old]`: PyTorch's bicubic, with a sharper kernel than JAX's and no antialiasing."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    places = np.floor(centres).astype(int) + np.arange(-1, 3)
    far = np.abs(places - centres)
    weights = np.where(
        far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2
    )
    return np.einsum("nt,nto->no", weights, np.eye(old)[places.clip(0, old - 1)])


def resize_positions(positions: jax.Array, rows: int, cols: int, prefixes: int = 1) -> jax.Array:
    """Resizes `[1, prefixes + side * side, C]` positions to those of a grid of `rows` x `cols`.

    Those of the prefix tokens are left as they are.
    """
    side, width = math.isqrt(positions.shape[1] - prefixes), positions.shape[-1]
    grid = positions[:, prefixes:].reshape(side, side, width)
    resized = jax.image.resize(grid, (rows, cols, width), "bicubic")
    return jnp.concatenate([positions[:, :prefixes], resized.reshape(1, -1, width)], axis=1)


def positions(
    side: int, rows: int, cols: int, width: int, fixed: bool, prefixes: int = 1
) -> jax.Array:
    """The positions of `prefixes` tokens and then of a grid of `rows` x `cols`, as `[1, T, width]`.

    The calling block stores them for a square grid of `side`. They are learned, unless `fixed`.
    """
    values = np.pad(waves(side, side, width), ((prefixes, 0), (0, 0)))[None] if fixed else None
    stored = table("pos_embed", (1, prefixes + side * side, width), values)
    return resize_positions(stored, rows, cols, prefixes)


def on_tokens(function: Callable[[jax.Array, bool], jax.Array]) -> Block:
    """Makes a block of `function(tokens, train)`, which gets the prefix and grid as `[N, T, C]`."""
    return lambda features, train: features.with_tokens(function(features.tokens(), train))
