"""The masked autoencoder (He et al., arXiv 2111.06377). Its mask comes from outside."""

import dataclasses
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange

from gbgm_jax.models.backbone import Features, Scope
from gbgm_jax.models.backbones.vit import ViT, on_tokens, positions
from gbgm_jax.models.layers.basic import dense, layer_norm
from gbgm_jax.models.layers.transformer import self_attention, table, transformer_block
from gbgm_jax.models.network import Network


class MAE(Network):
    """A ViT that sees some of an image's patches, and a decoder that predicts all of them.

    Attributes:
        backbone: The encoder.
        decoder_width: The decoder's channels: a multiple of 4 and of `decoder_heads`.
        decoder_depth: The number of blocks in the decoder.
        decoder_heads: The number of attention heads in each of those.
        normalised_targets: Records that each patch is predicted after it is standardised by its own
            mean and deviation. The network is the same either way.
    """

    backbone: ViT
    decoder_width: int = 512
    decoder_depth: int = 8
    decoder_heads: int = 16
    normalised_targets: bool = False

    @nn.compact
    def __call__(
        self, images: jax.Array, visible: jax.Array | None = None, *, train: bool = False
    ) -> jax.Array:
        """Predicts every pixel of some images from some of their patches.

        Args:
            images: Normalised `[N, H, W, 3]`, with sides that the patches divide.
            visible: `[N, K]`: the patches that the encoder sees, numbered row by row. Default: all.
            train: Whether to use stochastic depth.

        Returns:
            Float32 `[N, H, W, 3]`.
        """
        (embedded,) = self.backbone(images, train=train, stop=1)
        count, rows, cols, width = embedded.grid.shape
        if visible is None:
            visible = jnp.broadcast_to(jnp.arange(rows * cols), (count, rows * cols))
        seen = embedded.grid.reshape(count, -1, width)[jnp.arange(count)[:, None], visible]
        features = dataclasses.replace(embedded, grid=seen[:, None])
        encoded = self.backbone(features, train=train, start=1)[-1]
        decode = partial(self._decode, visible, rows, cols)
        patches = Scope(decode, train, name="decoder")(encoded).grid.astype(jnp.float32)
        side = self.backbone.patch
        return rearrange(patches, "n h w (y x c) -> n (h y) (w x) c", y=side, x=side)

    @nn.nowrap
    def _decode(
        self, visible: jax.Array, rows: int, cols: int, encoded: Features, train: bool
    ) -> Features:
        vit, width = self.backbone, self.decoder_width
        init = vit.dense_init
        tokens = dense(encoded.tokens(), width, name="embed", init=init)
        count, blank = len(tokens), table("mask_token", (1, 1, width)).astype(tokens.dtype)
        everywhere = jnp.broadcast_to(blank, (count, 1 + rows * cols, width))
        places = jnp.pad(visible + 1, ((0, 0), (1, 0)))  # The class token stays first.
        tokens = everywhere.at[jnp.arange(count)[:, None], places].set(tokens, unique_indices=True)
        tokens += positions(vit.side, rows, cols, width, fixed=True).astype(tokens.dtype)
        features = Features(tokens[:, 1:].reshape(count, rows, cols, width), tokens[:, :1])
        attend = partial(self_attention, heads=self.decoder_heads, init=init)
        block = partial(
            transformer_block, attend=attend, drop_rate=0, epsilon=vit.norm_epsilon, init=init
        )
        scope = nn.remat(Scope) if vit.remat else Scope
        for index in range(self.decoder_depth):
            features = scope(on_tokens(block), train, name=f"blocks.{index}")(features)
        grid = layer_norm(features.grid, name="norm", epsilon=vit.norm_epsilon)
        return Features(dense(grid, 3 * vit.patch**2, name="pixels", init=init))
