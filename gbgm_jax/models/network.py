"""What the models of all tasks have in common."""

from typing import Any

import flax.core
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
    """A backbone with a task's layers on it.

    However it is initialised, MaskAnyNet's second branch starts as a copy of the first.

    Attributes:
        backbone: The feature extractor, plain or wrapped in `MaskAnyNet`.
    """

    backbone: Backbone

    def stage_grids(
        self, images: jax.Array, train: bool, reuse: jax.Array | None
    ) -> list[tuple[int, jax.Array]]:
        """Runs the backbone, and returns each stage's stride and grid."""
        outputs = self.backbone(images, train=train, reuse=reuse)
        return [
            (s.stride, out.grid) for s, out in zip(self.backbone.stages(), outputs, strict=True)
        ]

    @nn.nowrap
    def fitted_to(self, variables: Variables, images: jax.Array) -> Variables:
        """Computes the constants that come from data, such as a whitening.

        Args:
            variables: As `init` gives them.
            images: A sample of the normalised training images, as `[N, H, W, 3]`.

        Returns:
            The variables, with those constants replaced.
        """

        fit = jax.jit(lambda *inputs: self.apply(*inputs, mutable=[CONSTANTS])[1])
        return variables | fit(variables, images)

    @nn.nowrap
    def init(self, *args: Any, **kwargs: Any) -> Variables:
        """Linen's `init`, except that a second branch gets the first one's variables."""
        _, drawn = super().init_with_output(*args, **kwargs)
        flat = traverse_util.flatten_dict(drawn)
        return traverse_util.unflatten_dict({path: flat[plain_path(path)] for path in flat})

    @nn.nowrap
    def init_with_output(
        self, *args: Any, method: Any = None, **kwargs: Any
    ) -> tuple[Any, Variables]:
        """The output of the variables that `init` gives for these arguments, and the variables."""
        variables = self.init(*args, method=method, **kwargs)
        if not callable(method):
            method = getattr(self, method or "__call__")
        unbound = getattr(method, "__func__", method)

        # `apply` would not do, as some networks take other inputs while they initialise.
        def with_variables(module: nn.Module, *inputs: Any, **options: Any) -> Any:
            for collection, tree in flax.core.unfreeze(variables).items():  # This makes a copy.
                for name, value in tree.items():
                    module.put_variable(collection, name, value)
            return unbound(module, *inputs, **options)

        return super().init_with_output(*args, method=with_variables, **kwargs)[0], variables
