"""YOLO12-n's neck and heads (Tian et al., arXiv 2502.12524)."""

import math
from collections.abc import Mapping
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.backbones.yolo import chain_stage, cross_stage, split_stage, unit
from gbgm_jax.models.heads.detectors.detector import Detector, as_tokens, cell_centres, joined
from gbgm_jax.models.layers.basic import conv
from gbgm_jax.models.layers.initialisers import FAN_IN_INIT

BINS = 16  # A side's distance from its cell is a distribution over this many strides.
_EXPECTED_OBJECTS = 5  # In an image; it sets the scores at the start.
_output = partial(conv, size=1, bias=True, init=FAN_IN_INIT)


class Yolo12(Detector):
    """A detector with one candidate for each cell of three grids."""

    @nn.compact
    def __call__(
        self, images: jax.Array, *, train: bool = False, reuse: jax.Array | None = None
    ) -> dict[str, jax.Array]:
        """Finds objects in a batch of images.

        Args:
            images: Normalised `[N, H, W, 3]`. The network computes in their dtype.
            train: Whether to use dropout and the batch's own statistics.
            reuse: MaskAnyNet's reuse images, in the same shape. By default, `images` again.

        Returns:
            The dict that `Detector` describes, with more for the loss. `bins` is `[N, K, 4, BINS]`
            logits for each side's distance. `points` is each cell's centre as `[K, 2]` pixels, and
            `strides` is its stride as `[K, 1]`.
        """
        layers = _Layers(self.num_classes, self.backbone.image_size, name="yolo12")
        return layers(self.pyramid(images, train, reuse), train)


class _Layers(nn.Module):
    num_classes: int
    image_size: int

    @nn.compact
    def __call__(self, pyramid: Mapping[int, jax.Array], train: bool) -> dict[str, jax.Array]:
        grids = _neck(*pyramid.values(), train=train)
        sides = [_sides(x, train, f"sides.{level}") for level, x in enumerate(grids)]
        classes = [
            self._classes(x, train, stride, f"head.{level}")
            for level, (stride, x) in enumerate(zip(pyramid, grids, strict=True))
        ]
        bins = as_tokens(sides).astype(jnp.float32).reshape(len(grids[0]), -1, 4, BINS)
        cells = [cell_centres(grid) for grid in grids]
        strides = np.repeat(list(pyramid), list(map(len, cells)))[:, None].astype(np.float32)
        points = np.concatenate(cells) * strides
        reach = (nn.softmax(bins) * np.arange(BINS, dtype=np.float32)).sum(-1) * strides
        return {
            "logits": as_tokens(classes).astype(jnp.float32),
            "boxes": jnp.concatenate([points - reach[..., :2], points + reach[..., 2:]], -1),
            "bins": bins,
            "points": jnp.asarray(points),
            "strides": jnp.asarray(strides),
        }

    def _classes(self, x: jax.Array, train: bool, stride: int, name: str) -> jax.Array:
        width = min(max(self.num_classes, 64), 100)
        for index in range(2):
            x = unit(x, train, x.shape[3], 3, groups=x.shape[3], name=f"{name}.{index}.spatial")
            x = unit(x, train, width, name=f"{name}.{index}.channels")
        chance = _EXPECTED_OBJECTS / self.num_classes / (self.image_size / stride) ** 2
        prior = math.log(min(chance, 0.1))
        return _output(x, self.num_classes, start=prior, name=f"{name}.out")


def _neck(*pyramid: jax.Array, train: bool) -> list[jax.Array]:
    fine, middle, coarse = pyramid
    fuse = partial(chain_stage, train=train, mix=cross_stage, depth=1)

    def down(finer: jax.Array, x: jax.Array, name: str) -> jax.Array:
        return jnp.concatenate([unit(finer, train, finer.shape[3], 3, 2, name=name), x], -1)

    middle = fuse(joined(coarse, middle), width=128, name="top_down.0")
    fine = fuse(joined(middle, fine), width=64, name="top_down.1")
    middle = fuse(down(fine, middle, "down.0"), width=128, name="bottom_up.0")
    coarse = down(middle, coarse, "down.1")
    coarse = split_stage(coarse, train, width=256, inner=128, mix=cross_stage, name="bottom_up.1")
    return [fine, middle, coarse]


def _sides(x: jax.Array, train: bool, name: str) -> jax.Array:
    for index in range(2):
        x = unit(x, train, 4 * BINS, 3, name=f"{name}.{index}")
    return _output(x, 4 * BINS, name=f"{name}.out")
