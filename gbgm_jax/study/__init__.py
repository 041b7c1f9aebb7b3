"""Methods x seeds, and an honest verdict on them."""

from gbgm_jax.study.runner import compare

__all__ = ["compare"]
