"""Which images a model has trained on and been scored on, by keys of their content."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbgm_jax.errors import require
from gbgm_jax.files import read_arrays, write_arrays

SEEN = "seen_images.npz"


class Seen(NamedTuple):
    """Sorted keys from `Contents.keys`, of the images that were `trained` on, and `scored`."""

    trained: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, trained: np.ndarray, scored: np.ndarray) -> "Seen":
        """From keys in any shape and order."""
        return cls(*(np.unique(keys[keys != 0]) for keys in (trained, scored)))

    @classmethod
    def read(cls, folder: Path) -> "Seen | None":
        """What the run or the export in `folder` records, if it does."""
        if not (folder / SEEN).is_file():
            return None
        arrays = read_arrays(folder / SEEN)
        require(
            arrays.keys() == set(cls._fields), f"{folder / SEEN} is damaged: it has other arrays"
        )
        return cls(**arrays)

    def write(self, folder: Path) -> None:
        """Stores them in `folder`."""
        write_arrays(folder / SEEN, self._asdict())

    def after(self, earlier: "Seen | None") -> "Seen":
        """The same, for a model whose starting weights had seen `earlier`."""
        return self._replace(trained=np.union1d(self.trained, earlier.trained)) if earlier else self
