"""Reading images and data sets."""

from gbgm_jax.data.dataset import Dataset
from gbgm_jax.data.datasets import Splits, open_dataset
from gbgm_jax.data.decode.images import load_image
from gbgm_jax.data.loader import Examples
from gbgm_jax.data.memory import from_arrays
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.resize import Resizer
from gbgm_jax.data.sources import FileSource, Found, Source, Stored

__all__ = [
    "DataOptions",
    "Dataset",
    "Examples",
    "FileSource",
    "Found",
    "Resizer",
    "Source",
    "Splits",
    "Stored",
    "from_arrays",
    "load_image",
    "open_dataset",
]
