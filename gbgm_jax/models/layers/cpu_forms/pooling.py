"""Max pooling whose gradient is one pass over the grid. XLA's own scatters cell by cell."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange

from gbgm_jax.models.layers.cpu_forms.convolution import Pads, shifts_of


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def halving_max(x: jax.Array, size: int) -> jax.Array:
    """The largest value in windows of this `size`, 2 or 3, at stride 2 over an NHWC grid."""
    return functools.reduce(jnp.maximum, _taps(x, size))


def pads_for_halving(x: jax.Array, size: int) -> Pads:
    """The padding of the rows and columns of `x` that leaves `ceil(side / 2)` windows."""
    return tuple((size - 2, side % 2) for side in x.shape[1:3])


def _taps(x: jax.Array, size: int) -> list[jax.Array]:
    return shifts_of(x, size, 2, 1, pads_for_halving(x, size), fill=-jnp.inf)


def _to_places(values: jax.Array, places: jax.Array, size: int) -> jax.Array:
    """Puts each window's value at its place, on a grid of twice the sides."""
    rows, cols = values.shape[1:3]
    overlap = ((0, 0), (0, size - 2), (0, size - 2), (0, 0))
    values, places, parts = jnp.pad(values, overlap), jnp.pad(places, overlap), []
    # A 2x2 block of cells lies in its own window, and perhaps in the next ones too.
    for down, across in itertools.product(range(size - 1), repeat=2):
        ys, xs = (np.arange(2) + size - 2 - 2 * step for step in (down, across))
        own = np.where((ys[:, None] >= 0) & (xs >= 0), size * ys[:, None] + xs, -1)
        window = np.s_[:, down : down + rows, None, across : across + cols, None]
        is_largest = places[window] == own.astype(np.int8).reshape(2, 1, 2, 1)
        parts.append(jnp.where(is_largest, values[window], 0))
    return rearrange(functools.reduce(jnp.add, parts), "n h y w x c -> n (h y) (w x) c")


@halving_max.defjvp
def _tangent(
    size: int, primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """A gradient keeps only where each maximum was, as a byte. Of equal ones it takes the first."""
    (x,), (dx,) = primals, tangents
    largest, taps = halving_max(x, size), _taps(x, size)
    places = jnp.zeros(largest.shape, jnp.int8)
    for place in reversed(range(len(taps))):
        places = jnp.where(taps[place] == largest, jnp.int8(place), places)

    def adjoint(values: jax.Array) -> jax.Array:
        return _to_places(values, places, size)[:, : x.shape[1], : x.shape[2]]

    return largest, jax.linear_transpose(adjoint, largest)(dx)[0]
