"""DeepLabV3+ (Chen et al., arXiv 1802.02611) and SegFormer's decoder, on any backbone."""

from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from gbgm_jax.models.layers.basic import batch_norm, conv, dense
from gbgm_jax.models.layers.cpu_forms.products import flat_product
from gbgm_jax.models.layers.initialisers import CONV_INIT, DENSE_INIT
from gbgm_jax.models.network import Network

_FINE_STRIDE, _FINE_WIDTH = 4, 48
_RATES_AT_STRIDE_16 = (6, 12, 18)


def upsample(x: jax.Array, size: Sequence[int]) -> jax.Array:
    """Resizes an NHWC grid to `size`, (height, width), as PyTorch's bilinear `interpolate` does."""
    return jax.image.resize(x, (len(x), *size, x.shape[3]), "bilinear", antialias=False)


class _Decoder(nn.Module):
    """Takes the backbone's last grid at each stride, from fine to coarse."""

    width: int
    num_classes: int
    dropout: float

    def classify(self, x: jax.Array, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, broadcast_dims=(1, 2))(x, deterministic=not train)
        return conv(x, self.num_classes, 1, bias=True, init=DENSE_INIT, name="head")


class _DeepLab(_Decoder):
    @nn.compact
    def __call__(self, grids: Mapping[int, jax.Array], train: bool) -> jax.Array:
        def layer(x: jax.Array, name: str, size: int, rate: int = 1, width: int = 0) -> jax.Array:
            x = conv(x, width or self.width, size, dilation=rate, name=f"{name}.conv")
            return nn.relu(batch_norm(x, train, name=f"{name}.bn"))

        fine, deep = grids[min(grids)], grids[max(grids)]
        rates = (max(1, rate * 16 // max(grids)) for rate in _RATES_AT_STRIDE_16)
        branches = [layer(deep, "aspp.0", 1)]
        branches += [layer(deep, f"aspp.{i}", 3, rate) for i, rate in enumerate(rates, start=1)]
        pooled = layer(deep.mean((1, 2), keepdims=True), "aspp.pool", 1)
        branches.append(jnp.broadcast_to(pooled, branches[0].shape))
        context = upsample(layer(jnp.concatenate(branches, -1), "aspp.project", 1), fine.shape[1:3])
        x = jnp.concatenate([context, layer(fine, "fine", 1, width=_FINE_WIDTH)], -1)
        return self.classify(layer(layer(x, "refine.0", 3), "refine.1", 3), train)


class _Fuse(nn.Module):
    """A 1x1 convolution over grids that are upsampled and joined, coarse first.

    Both steps are linear, so each grid's part runs before upsampling, on far fewer pixels.
    """

    @nn.compact
    def __call__(self, grids: Sequence[jax.Array]) -> jax.Array:
        width, size = grids[0].shape[3], grids[0].shape[1:3]
        kernel = self.param("kernel", CONV_INIT, (1, 1, len(grids) * width, width))
        parts = kernel.reshape(-1, width, width)[::-1].astype(grids[0].dtype)
        first, *rest = (upsample(grid, size) for grid in map(flat_product, grids, parts))
        return sum(rest, first)


class _SegFormer(_Decoder):
    @nn.compact
    def __call__(self, grids: Mapping[int, jax.Array], train: bool) -> jax.Array:
        projected = [dense(x, self.width, name=f"linear.{i}") for i, x in enumerate(grids.values())]
        fused = batch_norm(_Fuse(name="fuse")(projected), train, name="bn")
        return self.classify(nn.relu(fused), train)


class _Auxiliary(_Decoder):
    """A second head, three quarters of the way up the backbone (Zhao et al., arXiv 1612.01105)."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        x = nn.relu(batch_norm(conv(x, self.width, 3, name="conv"), train, name="bn"))
        return self.classify(x, train)


AUXILIARY = "auxiliary"
DECODERS = {"deeplab": _DeepLab, "segformer": _SegFormer}


class Segmenter(Network):
    """A decoder that gives logits for each place in an image.

    Attributes:
        backbone: The feature extractor.
        num_classes: The number of logits at each place.
        decoder: `deeplab` or `segformer`.
        decoder_width: The decoder's channels.
        dropout: The rate at which channels are dropped before the head, from 0 to 1.
        auxiliary: Whether it has a second head, which only training reads.
    """

    num_classes: int
    decoder: str = "deeplab"
    decoder_width: int = 256
    dropout: float = 0.0
    auxiliary: bool = False

    @nn.compact
    def __call__(
        self,
        images: jax.Array,
        *,
        train: bool = False,
        reuse: jax.Array | None = None,
        both_heads: bool = False,
    ) -> jax.Array | list[jax.Array]:
        """Segments a batch of images.

        Args:
            images: Normalised `[N, H, W, 3]`. The network computes in their dtype.
            train: Whether to use dropout and the batch's own statistics.
            reuse: MaskAnyNet's reuse images, in the same shape. By default, `images` again.
            both_heads: Return a list: the logits, and those of any auxiliary head.

        Returns:
            Float32 logits, as `[N, h, w, num_classes]`. Their stride is the backbone's finest one
            from 4 up, or its coarsest if all are under 4.
        """
        stages = self.stage_grids(images, train, reuse)
        grids = dict(stages)
        finest = min(_FINE_STRIDE, max(grids))
        make = DECODERS[self.decoder]
        decoder = make(self.decoder_width, self.num_classes, self.dropout, name=self.decoder)
        logits = decoder({s: grid for s, grid in grids.items() if s >= finest}, train)
        heads = [logits.astype(jnp.float32)]
        if self.auxiliary and (both_heads or self.is_initializing()):
            _, early = stages[(len(stages) - 1) * 3 // 4]  # A ResNet's third of four.
            second = _Auxiliary(self.decoder_width, self.num_classes, self.dropout, name=AUXILIARY)
            heads.append(second(early, train).astype(jnp.float32))
        return heads if both_heads else heads[0]
