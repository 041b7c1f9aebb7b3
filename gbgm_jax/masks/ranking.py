"""Exact selection of the lowest-scoring blocks."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np


def lowest(key: jax.Array, scores: jax.Array, eligible: jax.Array, fraction: float) -> jax.Array:
    """Marks a share of the eligible cells, lowest scores first.

    Args:
        key: Chooses among the cells that tie at the cut-off, and affects no others.
        scores: One number for each cell, in any shape.
        eligible: Booleans of that shape: the cells that may be marked.
        fraction: The share of those to mark, from 0 to 1. A count that ends in a half rounds up.

    Returns:
        Booleans of the same shape, True on the marked cells.
    """
    # In binary, 0.35 * 90 falls just short of 31.5, so the counts come from the decimal.
    above, below = Fraction(str(fraction)).as_integer_ratio()
    counts = [(2 * above * n + below) // (2 * below) for n in range(scores.size + 1)]
    most = counts[-1]
    if not most:
        return jnp.zeros(scores.shape, bool)
    wanted = jnp.arange(most) < jnp.asarray(np.array(counts, np.int32))[eligible.sum()]
    # Two top-k passes are several times faster than one sort on a CPU.
    flatness = jnp.where(eligible, -scores, -jnp.inf).ravel()
    cut_off = jnp.where(wanted, jax.lax.top_k(flatness, most)[0], jnp.inf).min()
    tie_break = jax.random.uniform(key, flatness.shape)
    priority = jnp.where(flatness == cut_off, tie_break, jnp.where(flatness > cut_off, 2.0, -1.0))
    chosen = jax.lax.top_k(priority, most)[1]
    marks = jnp.zeros(scores.size, bool).at[chosen].set(wanted)
    return marks.reshape(scores.shape)
