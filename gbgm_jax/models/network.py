"""What the models of all tasks have in common."""

from typing import Any

import flax.linen as nn
import jax
from flax import traverse_util

from gbgm_jax.models.backbone import CONSTANTS, Backbone
from gbgm_jax.trees import Variables

REUSE, FUSION = "reuse", "fusion"  # MaskAnyNet's second branch, and what joins it to the first.


def plain_path(path: tuple[str, ...]) -> tuple[str, ...]:
    """Where a second branch's variable is in the plain model."""
    return tuple(part for part in path if part != REUSE)


class Network(nn.Module):
    """A backbone with a task's layers on it. A second branch starts as a copy of the first."""

    backbone: Backbone

    def grids_by_stride(
        self, images: jax.Array, train: bool, reuse: jax.Array | None
    ) -> dict[int, jax.Array]:
        """The backbone's last grid at each stride, from fine to coarse."""
        outputs = self.backbone(images, train=train, reuse=reuse)
        return {s.stride: out.grid for s, out in zip(self.backbone.stages(), outputs, strict=True)}

    @nn.nowrap
    def fitted_to(self, variables: Variables, images: jax.Array) -> Variables:
        """`variables`, with the constants that come from data, such as a whitening, computed.

        Args:
            variables: As `init` gives them.
            images: A sample of the normalised training images, as NHWC.
        """

        def constants(variables: Variables, images: jax.Array) -> Variables:
            return dict(self.apply(variables, images, mutable=[CONSTANTS])[1])

        return variables | jax.jit(constants)(variables, images)

    @nn.nowrap
    def init(self, *args: Any, **kwargs: Any) -> Variables:
        flat = traverse_util.flatten_dict(super().init(*args, **kwargs))
        return dict(traverse_util.unflatten_dict({p: flat[plain_path(p)] for p in flat}))
