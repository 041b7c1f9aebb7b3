"""Semantic segmentation (MaskAnyNet, Table 8)."""
