"""What the detectors share."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from gbgm_jax.models.network import FUSION, Network


class Detector(Network):
    """What YOLO12 and RT-DETR share. Each is called as a `Classifier` is, and returns a dict.

    For `K` candidates in each image, the dict has float32 `logits`, as `[N, K, num_classes]`, and
    `boxes`, as `[N, K, 4]` pixels: left, top, right and bottom.

    Attributes:
        backbone: A feature extractor whose last three strides double.
        num_classes: The number of kinds of object.
        frozen_norm: In training, the backbone's BatchNorm layers use their running statistics and
            do not update them. That covers both of MaskAnyNet's branches, but not its fusion.
    """

    num_classes: int
    frozen_norm: bool = False

    def pyramid(
        self, images: jax.Array, train: bool, reuse: jax.Array | None
    ) -> dict[int, jax.Array]:
        """Runs the backbone, and returns its grids at the three coarsest strides, finest first."""
        with nn.intercept_methods(self._freezing_norms):
            grids = dict(self.stage_grids(images, train, reuse))
        return {stride: grids[stride] for stride in sorted(grids)[-3:]}

    @nn.nowrap
    def _freezing_norms(self, call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        """Puts the backbone's BatchNorm layers in inference mode, if `frozen_norm` asks for that.

        Blocks have one `train` flag for all of their layers, and a user's may use Linen's own
        BatchNorm, so the calls are intercepted. The fusion's layers are new, and must learn.
        """
        layer = context.module
        is_norm = isinstance(layer, nn.BatchNorm) and context.method_name == "__call__"
        if self.frozen_norm and is_norm and FUSION not in layer.path:
            object.__setattr__(layer, "use_running_average", None)  # Linen takes it only once.
            return call(*args[:1], **kwargs | {"use_running_average": True})
        return call(*args, **kwargs)


def joined(coarse: jax.Array, fine: jax.Array) -> jax.Array:
    """Enlarges the NHWC grid `coarse` twofold, and puts its channels before those of `fine`."""
    rows, cols = fine.shape[1:3]
    enlarged = coarse.repeat(2, 1).repeat(2, 2)[:, :rows, :cols]
    return jnp.concatenate([enlarged, fine], -1)


def cell_centres(grid: jax.Array) -> np.ndarray:
    """The x and y of each cell's centre in an NHWC grid, in cells, as `[H * W, 2]`."""
    return np.indices(grid.shape[1:3], np.float32)[::-1].reshape(2, -1).T + 0.5


def as_tokens(grids: list[jax.Array]) -> jax.Array:
    """The cells of several NHWC grids, one grid after another, as `[N, cells, C]`."""
    return jnp.concatenate([grid.reshape(len(grid), -1, grid.shape[3]) for grid in grids], 1)
