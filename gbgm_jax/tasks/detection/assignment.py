"""The one-to-one matching of boxes and queries at the least cost."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gbgm_jax.target import Target, current_target, host_device

_FORBIDDEN = 1e3


def cheapest_owners(costs: jax.Array, real: jax.Array) -> jax.Array:
    """Matches each real box of one image to a query of its own. Use `vmap` for more images.

    Args:
        costs: `[boxes, queries]`, the cost of each pair. Useful ones are well below 1,000.
        real: `[boxes]`, False for padding.

    Returns:
        `[queries]`: the box that each query is matched to, or -1.
    """
    # The solver's loop would never end on a NaN.
    costs = jnp.where(real[:, None] & jnp.isfinite(costs), costs, _FORBIDDEN)
    can_call_back = Target.of(host_device()).is_cpu  # Not under `JAX_PLATFORMS=cuda`.
    if not (current_target().is_gpu and can_call_back):
        return _on_device(costs, real)
    # A GPU asks the host before each turn of a loop whose length depends on the data. A callback
    # asks once, for all that `vmap` has stacked, though JAX does not cache its program on disk.
    owners = jax.ShapeDtypeStruct(costs.shape[1:], jnp.int32)
    return jax.pure_callback(_on_host, owners, costs, real, vmap_method="broadcast_all")


def _on_device(costs: jax.Array, real: jax.Array) -> jax.Array:
    # The solver settles a padding box at once if it has a free column of its own.
    spare = jnp.where(~real[:, None] & jnp.eye(len(real), dtype=bool), 0, _FORBIDDEN)
    rows, columns = optax.assignment.hungarian_algorithm(jnp.hstack([costs, spare]))
    return jnp.full(costs.shape[1], -1).at[columns].set(rows, mode="drop")


def _on_host(stacked_costs: jax.Array, stacked_real: jax.Array) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment  # noqa: PLC0415 - slow to import

    costs, real = np.asarray(stacked_costs), np.asarray(stacked_real)
    owners = np.full((*costs.shape[:-2], costs.shape[-1]), -1, np.int32)
    for image in np.ndindex(costs.shape[:-2]):
        boxes = np.flatnonzero(real[image])
        rows, columns = linear_sum_assignment(costs[image][boxes])
        owners[image][columns] = boxes[rows]
    return owners
