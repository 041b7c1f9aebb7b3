"""A network's first variables, made without running the network."""

from collections.abc import Collection

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax.interpreters import partial_eval

from gbgm_jax.models.network import Network
from gbgm_jax.models.weights.tensors import Path

Shapes = dict[Path, jax.ShapeDtypeStruct]


class InitialVariables:
    """Traces the `init` of `model` once, for any number of keys.

    Linen's `lazy_init` would compile each operation that the layers apply to their own weights, and
    `jit` would compile a draw for each kernel.

    Attributes:
        shapes: The shape and dtype of each variable, by its path.
    """

    def __init__(self, model: Network) -> None:
        def initial(key: jax.Array) -> dict[Path, jax.Array]:
            images = jnp.zeros((1, *model.backbone.input_shape), jnp.float32)
            return traverse_util.flatten_dict(model.init(key, images))

        self._program, self.shapes = jax.make_jaxpr(initial, return_shape=True)(jax.random.key(0))

    def __call__(self, key: jax.Array, paths: Collection[Path]) -> dict[Path, jax.Array]:
        """The variables at these `paths`, as `model.init` gives them for this `key`."""
        wanted = [path in paths for path in sorted(self.shapes)]  # A dict's leaves are sorted.
        needed, _ = partial_eval.dce_jaxpr(self._program.jaxpr, wanted, instantiate=True)
        values = jax.core.eval_jaxpr(needed, self._program.consts, key)
        return dict(zip(sorted(paths), map(jnp.asarray, values), strict=True))
