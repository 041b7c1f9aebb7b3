"""Makes a CPU finish each block's gradients before it goes on to the block before.

Nothing else waits for a weight's gradient, so XLA would leave them all until the end, and keep
every block's activations and cotangents until then.
"""

import functools

import jax
from jax.custom_derivatives import SymbolicZero

from gbgm_jax.trees import Tree


@jax.custom_jvp
def with_gradients_together(tree: Tree) -> Tree:
    """`tree` itself. None of its arrays' gradients can be used until all of them are ready."""
    return tree


@functools.partial(with_gradients_together.defjvp, symbolic_zeros=True)
def _tangent(primals: tuple[Tree], tangents: tuple[Tree]) -> tuple[Tree, Tree]:
    leaves, structure = jax.tree.flatten(tangents[0], lambda one: isinstance(one, SymbolicZero))
    # A frozen weight has no gradient, and must not get one by standing beside the others.
    live = [leaf for leaf in leaves if not isinstance(leaf, SymbolicZero)]
    tied = iter(jax.lax.optimization_barrier(live))
    leaves = [leaf if isinstance(leaf, SymbolicZero) else next(tied) for leaf in leaves]
    return primals[0], jax.tree.unflatten(structure, leaves)
