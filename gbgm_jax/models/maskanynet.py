"""MaskAnyNet (arXiv 2511.12480): a second shallow branch, for the pixels that a mask hid.

The masked branch and the deep stages keep the variable paths that they have in the plain model,
and Linen derives keys from paths. So under one key both models start from the same weights.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from gbgm_jax.errors import require
from gbgm_jax.models.backbone import Backbone, Block, Features, Scope, Stage
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.layers.basic import batch_norm, conv
from gbgm_jax.models.network import FUSION, REUSE


class MaskAnyNet(Backbone):
    """Any backbone, with its first `cut` stages doubled and then fused.

    Its stages have the channels and strides of the plain backbone's. Without reuse images, both
    branches get the same input. Where the images' shape, `remat` or `frozen_stages` is left at its
    default, it takes the plain backbone's.

    Attributes:
        backbone: The plain backbone. Any `drop_path` is set on it.
        cut: How many stages each branch has, up to all of them. With 0, the two images themselves
            are fused.
        ffa_depth: The number of residual blocks that align the fused features; 0 or more.
    """

    backbone: Backbone
    cut: int = 1
    ffa_depth: int = 3
    has_stochastic_depth = False

    def __post_init__(self) -> None:
        for option in ("image_size", "image_width", "in_channels", "remat", "frozen_stages"):
            if getattr(self, option) == getattr(Backbone, option):  # It was left at its default.
                object.__setattr__(self, option, getattr(self.backbone, option))
        super().__post_init__()

    @nn.nowrap
    def stages(self) -> Sequence[Stage]:
        plain = self.backbone.stages()
        require(0 <= self.cut <= len(plain), f"cut must be from 0 to {len(plain)}, not {self.cut}")
        require(self.ffa_depth >= 0, f"ffa_depth must not be negative, not {self.ffa_depth}")
        groups = [dict(stage.blocks) for stage in plain]
        for blocks in groups[: self.cut]:
            blocks.update({name: partial(_twice, block) for name, block in blocks.items()})
        fusion: dict[str, Block] = {FUSION: partial(_fuse, depth=self.ffa_depth)}
        if self.cut:
            groups[self.cut - 1] |= fusion
        else:
            groups[0] = fusion | groups[0]
        return [dataclasses.replace(s, blocks=g) for s, g in zip(plain, groups, strict=True)]

    @nn.nowrap
    def plain(self) -> Backbone:
        return self.backbone


def _branches(features: Features) -> tuple[Features, Features]:
    masked = dataclasses.replace(features, reuse=None)
    return masked, masked if features.reuse is None else features.reuse


def _twice(block: Block, features: Features, train: bool) -> Features:
    masked, reuse = _branches(features)
    return dataclasses.replace(block(masked, train), reuse=Scope(block, train, name=REUSE)(reuse))


def _take_masked(key: jax.Array, shape: Sequence[int], dtype: DTypeLike = jnp.float32) -> jax.Array:
    """`[I, 0]`: the projection starts by passing the masked branch through."""
    return jnp.eye(shape[0], shape[1], dtype=dtype)


def _fuse(features: Features, train: bool, depth: int) -> Features:
    masked, reuse = _branches(features)
    width, dtype = masked.grid.shape[-1], masked.grid.dtype
    project = nn.Dense(width, use_bias=False, kernel_init=_take_masked, dtype=dtype, name="project")
    fused = jax.tree.map(lambda *pair: project(jnp.concatenate(pair, -1)), masked, reuse)
    x, inner = fused.grid, max(width // 4, 8)
    for index in range(depth):
        y = x
        for number, size in ((1, 1), (2, 3)):
            y = conv(y, inner, size, name=f"ffa.{index}.conv{number}")
            y = nn.relu(batch_norm(y, train, name=f"ffa.{index}.bn{number}"))
        x += conv(y, width, 1, init=nn.initializers.zeros, name=f"ffa.{index}.conv3")
    return dataclasses.replace(fused, grid=x)


class DecisionFusion(Classifier):
    """Two whole classifiers, one for each image, whose logits are averaged."""

    @nn.compact
    def __call__(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> jax.Array:
        """The mean of the first classifier's logits for `images` and the second's for `reuse`."""
        backbone = self.backbone.copy(parent=None)
        second = Classifier(backbone, self.num_classes, self.dropout, name=REUSE)
        other = second(images if reuse is None else reuse, train=train)
        return (super().__call__(images, train=train) + other) / 2
