"""Object detection (MaskAnyNet, Table 7)."""

from gbgm_jax.tasks.detection.task import Detection

__all__ = ["Detection"]
