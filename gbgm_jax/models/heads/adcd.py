"""ADCD-Net (Wong et al., ICCV 2025), which finds tampered pixels in documents."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from gbgm_jax.models.backbone import Features, Scope, on_grid
from gbgm_jax.models.backbones.efficientnet import Group, Style, inverted_bottleneck
from gbgm_jax.models.backbones.restormer import Restormer, doubled, linear_conv, restormer_block
from gbgm_jax.models.heads.segmenter import upsample
from gbgm_jax.models.layers.basic import batch_norm, conv, dense, gelu, tile_conv
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT
from gbgm_jax.models.network import Network
from gbgm_jax.trees import Tree

BLOCK = 8  # JPEG's.
MOST_MAGNITUDE, MOST_STEP = 20, 63
_LEVELS, _CONTRAST_WIDTH = 4, 32


class Evidence(NamedTuple):
    """What the network reads besides pixels.

    Attributes:
        coefficients: `[N, H, W]` integers: the luminance DCT's magnitudes, each in its 8x8 block.
        table: `[N, 8, 8]` integers: their quantisation steps.
        text: `[N, H, W]`, True on text, and on whatever else is not bare paper.
    """

    coefficients: jax.Array
    table: jax.Array
    text: jax.Array


class ADCDNet(Network):
    """A U-Net on a Restormer, whose encoder also gets features of the JPEG's coefficients.

    Attributes:
        backbone: A Restormer of four levels, plain or wrapped in `MaskAnyNet`.
        dct_width: The channels of the DCT branch. With 0 there is no such branch.
    """

    dct_width: int = 256

    @nn.compact
    def __call__(
        self,
        images: jax.Array,
        *,
        train: bool = False,
        reuse: jax.Array | None = None,
        evidence: Evidence | None = None,
    ) -> dict[str, Tree]:
        """Finds the tampered pixels in a batch of pages, whose sides are multiples of 8.

        Args:
            images: Normalised `[N, H, W, 3]`. The network computes in their dtype.
            train: Whether to use dropout and the batch's own statistics.
            reuse: MaskAnyNet's reuse images, in the same shape. By default, `images` again.
            evidence: The pages' coefficients and text. Only initialisation can do without it.

        Returns:
            A dict with float32 `logits`, as `[N, H, W, 2]`. A DCT branch adds `alignment`, `[N, 2]`
            logits for whether the 8x8 grid is aligned. Training adds the `rebuilt` inputs, and
            lists of the decoder's `features` and their `projections` at four levels.
        """
        if evidence is None:
            assert self.is_initializing(), "ADCD-Net needs its evidence"
            blank = jnp.zeros(images.shape[:3], int)
            evidence = Evidence(blank, blank[:, :BLOCK, :BLOCK], blank > 0)
        plain = cast(Restormer, self.backbone.plain())
        outputs = {}
        hints: Sequence[jax.Array | int] = [0] * _LEVELS
        if self.dct_width:
            branch = _DctBranch(self.dct_width, plain.width, images.dtype, name="dct")
            outputs["alignment"], hints = branch(evidence, train)

        def with_coordinates(x: jax.Array) -> Features:
            # The last channel is always zero; the reference keeps it for DocRes's weights.
            return Features(_joined(x, _coordinates(x) * [1, 1, 0]))

        features, levels = with_coordinates(images), []
        features = replace(features, reuse=None if reuse is None else with_coordinates(reuse))
        for start, hint in zip(range(0, 2 * _LEVELS, 2), hints, strict=True):
            [features] = self.backbone(features, train=train, start=start, stop=start + 1)
            features = replace(features, grid=features.grid + hint)
            [features] = self.backbone(features, train=train, start=start + 1, stop=start + 2)
            levels.append(features.grid)
        decoder = _Decoder(plain.counts, plain.remat, name="adcd")
        return outputs | decoder(levels, evidence.text, train)


def _coordinates(x: jax.Array) -> np.ndarray:
    """Row and column, from -1 to 1, and the distance from (0.5, 0.5)."""
    grids = np.meshgrid(*(np.linspace(-1, 1, side) for side in x.shape[1:3]), indexing="ij")
    return np.stack([*grids, np.hypot(grids[0] - 0.5, grids[1] - 0.5)], -1, dtype=np.float32)


def _joined(x: jax.Array, planes: np.ndarray) -> jax.Array:
    more = jnp.broadcast_to(jnp.asarray(planes, x.dtype), (len(x), *planes.shape))
    return jnp.concatenate([x, more], -1)


def _enlarged(x: jax.Array, rows: int, cols: int) -> jax.Array:
    return x.repeat(rows, 1).repeat(cols, 2)


class _DctBranch(nn.Module):
    """Gives each level of the encoder a hint, scaled by the chance that the 8x8 grid is aligned."""

    width: int
    encoder_width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, evidence: Evidence, train: bool) -> tuple[jax.Array, list[jax.Array]]:
        def active(x: jax.Array, name: str) -> jax.Array:
            return nn.relu(batch_norm(x, train, name=name))

        narrow = max(self.width // 16, 8)
        magnitudes = jnp.minimum(evidence.coefficients, MOST_MAGNITUDE)
        x = nn.one_hot(magnitudes, MOST_MAGNITUDE + 1, dtype=self.dtype)
        # The dilation compares each frequency with the same one in the blocks around it.
        x = conv(x, self.width // 4, 3, dilation=BLOCK, bias=True, init=FAN_IN_INIT, name="conv1")
        x = active(linear_conv(active(x, "bn1"), narrow, 1, "conv2"), "bn2")
        unit = nn.initializers.normal(1)
        embed = nn.Embed(MOST_STEP + 1, narrow, self.dtype, embedding_init=unit, name="steps")
        # As in the reference, the table is stretched over the image, not repeated in each block.
        steps = embed(jnp.minimum(evidence.table, MOST_STEP))
        steps = _enlarged(steps, x.shape[1] // BLOCK, x.shape[2] // BLOCK)
        x = _joined(jnp.concatenate([x * steps, x], -1), _coordinates(x))
        x = active(tile_conv(x, self.width, BLOCK, bias=False, name="conv3"), "bn3")
        shape = Group(1, 3, 1, 6, self.width)
        block = on_grid(inverted_bottleneck, style=Style(tensorflow=True), shape=shape)
        for index in range(3):
            x = Scope(block, train, name=f"blocks.{index}")(Features(x)).grid

        pooled = dense(x.mean((1, 2)), self.width // 2, bias=False, init=FAN_IN_INIT, name="fc1")
        logits = dense(active(pooled, "bn4"), 2, bias=False, init=FAN_IN_INIT, name="fc2")
        x *= nn.softmax(logits)[:, 1, None, None, None]
        hints = [linear_conv(x, self.encoder_width << i, 1, f"out.{i}") for i in range(_LEVELS)]
        hints = [_enlarged(hint, BLOCK >> i, BLOCK >> i) for i, hint in enumerate(hints)]
        return logits.astype(jnp.float32), hints


class _Decoder(nn.Module):
    counts: Sequence[int]
    remat: bool

    @nn.compact
    def __call__(
        self, levels: Sequence[jax.Array], text: jax.Array, train: bool
    ) -> dict[str, Tree]:
        def halves(name: str) -> list[jax.Array]:
            return [linear_conv(x, x.shape[3], 1, f"{name}.{i}") for i, x in enumerate(levels)]

        def locating(x: jax.Array, level: int, name: str) -> jax.Array:
            return self._blocks(x, train, self.counts[level], name, heads=1 << level)

        forgery = halves("forgery")
        features = _ascend(forgery, locating, "locate")
        x = linear_conv(features[-1], features[-1].shape[3], 3, "locate.out")
        features.append(locating(features[-1], 0, "refine"))
        likeness = jnp.concatenate([_likeness_to_paper(grid, text) for grid in features], -1)
        x = x * _mlp(likeness, x.shape[3], "scale") + _mlp(likeness, x.shape[3], "shift")
        outputs: dict[str, Tree] = {"logits": _mlp(x, 2, "classify").astype(jnp.float32)}
        if not (train or self.is_initializing()):
            return outputs

        def rebuilding(x: jax.Array, level: int, name: str) -> jax.Array:
            return self._blocks(x, train, 1, name, heads=1, expansion=0.2)

        # Shuffled, the forgery half cannot help to rebuild the page, so it need not hold content.
        shuffled = [self._shuffled(half, train) for half in forgery]
        mixed = [content + half for content, half in zip(halves("content"), shuffled, strict=True)]
        rebuilt = linear_conv(_ascend(mixed, rebuilding, "rebuild")[-1], 4, 3, "rebuild.out")
        projections = [_mlp(x, _CONTRAST_WIDTH, f"project.{i}") for i, x in enumerate(features)]
        return outputs | {"rebuilt": rebuilt, "features": features, "projections": projections}

    def _blocks(self, x: jax.Array, train: bool, count: int, name: str, **shape: Any) -> jax.Array:
        scope = nn.remat(Scope) if self.remat else Scope
        for index in range(count):
            block = scope(on_grid(restormer_block, **shape), train, name=f"{name}.{index}")
            x = block(Features(x)).grid
        return x

    def _shuffled(self, x: jax.Array, train: bool) -> jax.Array:
        if not train:
            return x
        pixels = x.reshape(len(x), -1, x.shape[3])
        order = jax.random.permutation(self.make_rng("dropout"), pixels.shape[1])
        return pixels.at[:, order].get(unique_indices=True).reshape(x.shape)


def _ascend(
    levels: Sequence[jax.Array], blocks: Callable[[jax.Array, int, str], jax.Array], name: str
) -> list[jax.Array]:
    """The rising half of a U-Net: its outputs at strides 4, 2 and 1."""
    x, outputs = levels[-1], []
    for level in reversed(range(len(levels) - 1)):
        x = jnp.concatenate([doubled(x, f"{name}.up{level}"), levels[level]], -1)
        if level:
            x = linear_conv(x, x.shape[3] // 2, 1, f"{name}.reduce{level}")
        x = blocks(x, level, f"{name}.level{level}")
        outputs.append(x)
    return outputs


def _mlp(x: jax.Array, width: int, name: str) -> jax.Array:
    hidden = gelu(linear_conv(x, x.shape[3] // 2, 1, f"{name}.0"))
    return linear_conv(hidden, width, 1, f"{name}.1")


def unit_length(x: jax.Array) -> jax.Array:
    """Scales the vectors along the last axis to a length of 1, in float32."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12)


def _likeness_to_paper(grid: jax.Array, text: jax.Array) -> jax.Array:
    """Each pixel's cosine with the pristine prototype: the mean feature away from text."""
    stride, directions = text.shape[1] // grid.shape[1], unit_length(grid)
    paper = ~text[:, ::stride, ::stride, None]
    prototype = unit_length((directions * paper).sum((1, 2), keepdims=True))
    cosines = (directions * prototype).sum(-1, keepdims=True)
    return upsample(cosines, text.shape[1:]).astype(grid.dtype)
