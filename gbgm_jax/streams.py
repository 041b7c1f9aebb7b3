"""Independent random streams of one seed.

Every draw is a function of the seed, a stream and a place in the run. So a resume is exact, and
two methods under one seed get the same weights, batches and crops.
"""

import enum

import jax
import numpy as np
from jax.typing import ArrayLike


class Stream(enum.IntEnum):
    """What a draw is for. The numbers are part of every result, so they must never change."""

    WEIGHTS = 0
    ORDER = 1
    HOST_CROPS = 2
    AUGMENT = 3
    MASKS = 4
    DROPOUT = 5
    SPLIT = 6
    SUBSET = 7
    CLASSES = 8
    SCORING_MASKS = 9
    FLIPS = 10
    MIXING = 11
    DEGRADING = 12
    RESAMPLING = 13
    SAMPLING = 14

    def key(self, seed: ArrayLike, place: ArrayLike = 0) -> jax.Array:
        """This stream's JAX key under `seed`, at a `place` such as a step or an example's index."""
        stream_key = jax.random.fold_in(jax.random.key(seed), int(self))
        return jax.random.fold_in(stream_key, place)

    def generator(self, seed: int, place: int = 0) -> np.random.Generator:
        """This stream's NumPy generator under `seed`, at a `place`. Neither may be negative."""
        return np.random.default_rng([seed, int(self), place])
