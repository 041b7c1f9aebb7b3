"""Independent random streams of one seed.

Every draw is a function of the seed, a stream and a place in the run. So a resume is exact, and
two methods under one seed get the same weights, batches and crops.
"""

import enum

import jax
import numpy as np


class Stream(enum.IntEnum):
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

    def key(self, seed: int | jax.Array, place: int | jax.Array = 0) -> jax.Array:
        return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), int(self)), place)

    def generator(self, seed: int, place: int = 0) -> np.random.Generator:
        return np.random.default_rng([seed, int(self), place])
