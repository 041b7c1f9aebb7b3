"""Which images a model has trained on and been scored on, by keys of their content."""

import io
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbgm_jax.errors import InputError
from gbgm_jax.files import write_atomically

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
        try:
            with np.load(folder / SEEN, allow_pickle=False) as arrays:
                return cls(arrays["trained"], arrays["scored"])
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{folder / SEEN} is damaged: {error}") from error

    def write(self, folder: Path) -> None:
        """Stores them in `folder`."""
        file = io.BytesIO()
        np.savez(file, trained=self.trained, scored=self.scored)
        write_atomically(folder / SEEN, file.getvalue())

    def after(self, earlier: "Seen | None") -> "Seen":
        """The same, for a model whose starting weights had seen `earlier`."""
        return self._replace(trained=np.union1d(self.trained, earlier.trained)) if earlier else self
