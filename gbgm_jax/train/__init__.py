"""The one trainer, for every task."""

from gbgm_jax.train.loop import train

__all__ = ["train"]
