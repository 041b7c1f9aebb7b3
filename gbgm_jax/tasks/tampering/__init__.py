"""Document tampering detection (GBGM, Table VII)."""

from gbgm_jax.tasks.tampering.task import Tampering

__all__ = ["Tampering"]
