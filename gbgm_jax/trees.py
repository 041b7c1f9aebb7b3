"""Names for the dicts of arrays that pass between the parts."""

from typing import Any

import jax
import numpy as np

Tree = Any  # Nested containers of arrays. JAX has no type for them.
Variables = dict[str, Tree]  # A network's collections, such as `params` and `batch_stats`.

HostArrays = dict[str, np.ndarray]  # One example, a batch of them, or their statistics.
Batch = dict[str, jax.Array]  # The same on a device, or while a program is traced.
