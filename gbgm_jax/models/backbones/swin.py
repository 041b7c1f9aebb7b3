"""The Swin Transformer (Liu et al., arXiv 2103.14030).

On a grid that its windows do not divide, it shifts first and pads second, as timm does, so that
the same weights give the same outputs in both.
"""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gbgm_jax.models.backbone import Backbone, Stage, on_grid
from gbgm_jax.models.layers.basic import dense, layer_norm, pad_to_multiple
from gbgm_jax.models.layers.transformer import (
    embed_patches,
    final_norm,
    self_attention,
    table,
    transformer_block,
)

_EPSILON = 1e-5
_BLOCKED = -100.0  # The logit between tokens that only the shift made neighbours.
_BIASES = "attn.relative_position_bias_table"


class Swin(Backbone):
    """A patch embedding, and then stages of attention in windows. Later stages halve the grid.

    Attributes:
        patch: The side of a patch, in pixels.
        window: The side of a window, in cells. A stage whose grid at `image_size` is smaller gets a
            window of that size.
        width: The first stage's channels. They double at each stage.
        counts: The number of blocks in each stage.
        head_width: The channels of each attention head.
    """

    patch: int = 4
    window: int = 7
    width: int = 96
    counts: tuple[int, ...] = (2, 2, 6, 2)
    head_width: int = 32

    head_name = "head.fc"

    @nn.nowrap
    def stages(self) -> list[Stage]:
        stem = on_grid(_embed, width=self.width, patch=self.patch)
        stages = [Stage(self.width, self.patch, {"stem": stem})]
        rates = self.drop_rates(sum(self.counts))
        for index, count in enumerate(self.counts):
            width, stride = self.width * 2**index, self.patch * 2**index
            window = min(self.window, math.ceil(self.image_size / stride))
            blocks = {f"layers.{index}.downsample": on_grid(_merge_patches)} if index else {}
            for i in range(count):
                heads = width // self.head_width
                attend = partial(_window_attention, heads=heads, window=window, shifted=i % 2 == 1)
                blocks[f"layers.{index}.blocks.{i}"] = on_grid(
                    transformer_block, attend=attend, drop_rate=next(rates), epsilon=_EPSILON
                )
            if index == len(self.counts) - 1:
                blocks["top"] = on_grid(final_norm, epsilon=_EPSILON)
            stages.append(Stage(width, stride, blocks))
        return stages

    @nn.nowrap
    def fit(self, name: str, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Each offset keeps its own bias; offsets past the old window take the nearest one's."""
        if not name.endswith(_BIASES):
            return weights
        old, new = math.isqrt(len(weights)), math.isqrt(shape[0])
        offsets = np.clip(np.arange(new) + (old - new) // 2, 0, old - 1)
        return weights[(old * offsets[:, None] + offsets).ravel()]


def _embed(x: jax.Array, train: bool, width: int, patch: int) -> jax.Array:
    return layer_norm(embed_patches(x, width, patch), name="patch_embed.norm", epsilon=_EPSILON)


def _merge_patches(x: jax.Array, train: bool) -> jax.Array:
    merged = rearrange(pad_to_multiple(x, 2, 2), "n (h y) (w x) c -> n h w (x y c)", y=2, x=2)
    merged = layer_norm(merged, name="norm", epsilon=_EPSILON)
    return dense(merged, 2 * x.shape[-1], bias=False, name="reduction")


def _window_attention(x: jax.Array, heads: int, window: int, shifted: bool) -> jax.Array:
    count, height, width, _ = x.shape
    rows, cols = min(window, height), min(window, width)
    down, right = (window // 2 if shifted and side > window else 0 for side in (height, width))
    padded = pad_to_multiple(jnp.roll(x, (-down, -right), (1, 2)), rows, cols)
    layout = {"h": padded.shape[1] // rows, "w": padded.shape[2] // cols, "y": rows, "x": cols}

    biases = table(_BIASES, ((2 * window - 1) ** 2, heads))
    bias = biases[_offset_index(rows, cols, window)].transpose(2, 0, 1)[None]
    if down or right:
        # In the last row and column of windows, the wrapped-round part is a region of its own.
        row, col = np.indices(padded.shape[1:3])
        regions = 2 * (row >= padded.shape[1] - down) + (col >= padded.shape[2] - right)
        regions = rearrange(regions, "(h y) (w x) -> (h w) (y x)", **layout)
        apart = regions[:, None, :, None] != regions[:, None, None, :]
        bias = jnp.tile(bias + np.float32(_BLOCKED) * apart, (count, 1, 1, 1))

    windows = rearrange(padded, "n (h y) (w x) c -> (n h w) (y x) c", **layout)
    windows = self_attention(windows, heads, bias)
    padded = rearrange(windows, "(n h w) (y x) c -> n (h y) (w x) c", **layout)
    return jnp.roll(padded[:, :height, :width], (down, right), (1, 2))


def _offset_index(rows: int, cols: int, window: int) -> np.ndarray:
    """For each pair of tokens in a window, the row of the bias table for their offset."""
    y, x = np.indices((rows, cols)).reshape(2, -1)
    return (y[:, None] - y + window - 1) * (2 * window - 1) + (x[:, None] - x + window - 1)
