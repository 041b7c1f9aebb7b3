"""RT-DETR (Zhao et al., arXiv 2304.08069): query selection and the decoder."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.heads.detectors import hybrid_encoder as layers
from gbgm_jax.models.heads.detectors.boxes import from_centres
from gbgm_jax.models.heads.detectors.deformable import deformable_attention
from gbgm_jax.models.heads.detectors.detector import Detector, as_tokens, cell_centres
from gbgm_jax.models.heads.detectors.hybrid_encoder import WIDTH, linear

_ANCHOR_SIDE, _ANCHOR_MARGIN = 0.05, 0.01


class Hints(NamedTuple):
    """Denoising queries: true boxes and classes with noise, which the decoder must undo.

    Attributes:
        classes: `[N, S]`. The number of classes stands for no class.
        centred: `[N, S, 4]` from 0 to 1: the centre's x and y, the width and the height.
        groups: `[S]`. A hint attends to its own group and to the ordinary queries.
    """

    classes: jax.Array
    centred: jax.Array
    groups: jax.Array


class RTDetr(Detector):
    """A detector whose transformer decoder refines a box for each of its queries.

    Attributes:
        queries: The most boxes that it can find. A small image may have fewer cells than this.
        depth: The number of layers in the decoder.
        fusion_width: The channels of the encoder's convolutional blocks.
    """

    queries: int = 300
    depth: int = 6
    fusion_width: int = WIDTH

    @nn.compact
    def __call__(
        self,
        images: jax.Array,
        *,
        train: bool = False,
        reuse: jax.Array | None = None,
        hints: Hints | None = None,
    ) -> dict[str, jax.Array]:
        """Finds objects in a batch of images.

        Args:
            images: Normalised `[N, H, W, 3]`. The network computes in their dtype.
            train: Whether to use dropout and the batch's own statistics.
            reuse: MaskAnyNet's reuse images, in the same shape. By default, `images` again.
            hints: Further queries, for the denoising loss.

        Returns:
            The dict that `Detector` describes, with more for the loss. `stage_logits` and
            `stage_boxes` are `[1 + depth, N, K, ...]`, from the selection and then each layer.
            `hint_logits` and `hint_boxes` are `[depth, N, S, ...]`. These boxes are in the form of
            `Hints.centred`.
        """
        sizes = (self.num_classes, self.queries, self.depth, self.fusion_width)
        grids = list(self.pyramid(images, train, reuse).values())
        outputs = _Layers(*sizes, name="rtdetr")(grids, train, hints)
        height, width = images.shape[1:3]
        boxes = from_centres(outputs["stage_boxes"][-1]) * np.array([width, height, width, height])
        return outputs | {"logits": outputs["stage_logits"][-1], "boxes": boxes}


class _Layers(nn.Module):
    num_classes: int
    queries: int
    depth: int
    fusion_width: int

    @nn.compact
    def __call__(
        self, pyramid: Sequence[jax.Array], train: bool, hints: Hints | None
    ) -> dict[str, jax.Array]:
        grids = layers.hybrid_encoder(pyramid, train, self.fusion_width)
        grids = [layers.conv_norm(x, train, f"decoder_input_proj.{i}") for i, x in enumerate(grids)]
        memory, shapes = as_tokens(grids), [grid.shape[1:3] for grid in grids]
        x, first_logits, first_boxes = self._select(memory, *_anchors(grids))
        x, centred = jax.lax.stop_gradient((x, first_boxes))
        rows, unit = self.num_classes + 1, nn.initializers.normal(1)
        embed = nn.Embed(rows, WIDTH, x.dtype, embedding_init=unit, name="hint.head")
        count, visible = 0, None
        if hints is not None:
            count = len(hints.groups)
            x = jnp.concatenate([embed(hints.classes), x], 1)
            centred = jnp.concatenate([nn.sigmoid(_logit(hints.centred)), centred], 1)
            ordinary = jnp.arange(x.shape[1]) >= count
            groups = jnp.pad(hints.groups, (0, x.shape[1] - count), constant_values=-1)
            visible = ordinary | (groups[:, None] == groups)
        elif self.is_initializing():
            embed(jnp.zeros(1, int))

        locate, stages = _Locator(name="query_pos_head"), []
        for name in (f"layers.{index}" for index in range(self.depth)):
            positions = locate(centred.astype(x.dtype))
            x = layers.self_attention(x, positions, name, visible)
            y = deformable_attention(x + positions, memory, shapes, centred, f"{name}.encoder_attn")
            x = layers.norm(x + y, f"{name}.encoder_attn_layer_norm")
            x = layers.feed_forward(x, nn.relu, name)
            refined = nn.sigmoid(_logit(centred) + _correction(x, f"{name}.box"))
            stages.append((self._classify(x, name), refined))
            centred = jax.lax.stop_gradient(refined)
        logits, boxes = map(jnp.stack, zip(*stages, strict=True))
        return {
            "stage_logits": jnp.concatenate([first_logits[None], logits[:, :, count:]]),
            "stage_boxes": jnp.concatenate([first_boxes[None], boxes[:, :, count:]]),
            "hint_logits": logits[:, :, :count],
            "hint_boxes": boxes[:, :, :count],
        }

    def _select(
        self, memory: jax.Array, anchors: np.ndarray, usable: np.ndarray
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The features, logits and boxes of the cells that look most like objects."""
        cells = layers.norm(linear(memory * usable, WIDTH, "select.dense"), "select.norm")
        logits = self._classify(cells, "select")
        best = jax.lax.top_k(logits.max(-1), min(self.queries, len(anchors)))[1]
        cells, logits = (jnp.take_along_axis(a, best[..., None], 1) for a in (cells, logits))
        boxes = nn.sigmoid(jnp.asarray(anchors)[best] + _correction(cells, "select.box"))
        return cells, logits, boxes

    def _classify(self, x: jax.Array, name: str) -> jax.Array:
        prior = -math.log(max(self.num_classes, 99))
        return linear(x, self.num_classes, f"{name}.head", start=prior).astype(jnp.float32)


class _Locator(nn.Module):
    """A box as a position embedding; all layers share it."""

    @nn.compact
    def __call__(self, centred: jax.Array) -> jax.Array:
        return linear(nn.relu(linear(centred, 2 * WIDTH, "layers.0")), WIDTH, "layers.1")


def _correction(x: jax.Array, name: str) -> jax.Array:
    for index in range(2):
        x = nn.relu(linear(x, WIDTH, f"{name}.layers.{index}"))
    return linear(x, 4, f"{name}.layers.2", init=nn.initializers.zeros).astype(jnp.float32)


def _logit(share: jax.Array) -> jax.Array:
    return jnp.log(jnp.clip(share, 1e-5, 1) / jnp.clip(1 - share, 1e-5, 1))


def _anchors(grids: Sequence[jax.Array]) -> tuple[np.ndarray, np.ndarray]:
    """A box for each cell, as logits, and whether it is far enough from the edge to be used."""
    levels = []
    for level, grid in enumerate(grids):
        centres = cell_centres(grid) / (grid.shape[2], grid.shape[1])
        levels.append(np.hstack([centres, np.full_like(centres, _ANCHOR_SIDE * 2**level)]))
    boxes = np.vstack(levels).astype(np.float32)
    usable = np.minimum(boxes, 1 - boxes).min(-1, keepdims=True) > _ANCHOR_MARGIN
    return np.where(usable, np.log(boxes / (1 - boxes)), 1e4).astype(np.float32), usable
