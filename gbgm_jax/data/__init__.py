"""Reading images and data sets."""

from gbgm_jax.data.datasets import open_dataset
from gbgm_jax.data.decode.images import load_image
from gbgm_jax.data.resize import Resizer
from gbgm_jax.data.sources import Dataset, Source

__all__ = ["Dataset", "Resizer", "Source", "load_image", "open_dataset"]
