"""Reading images and data sets."""

from gbgm_jax.data.datasets import Splits, open_dataset
from gbgm_jax.data.decode.images import load_image
from gbgm_jax.data.loader import Examples
from gbgm_jax.data.options import DataOptions
from gbgm_jax.data.resize import Resizer
from gbgm_jax.data.sources import Dataset, FileSource, Source

__all__ = [
    "DataOptions",
    "Dataset",
    "Examples",
    "FileSource",
    "Resizer",
    "Source",
    "Splits",
    "load_image",
    "open_dataset",
]
