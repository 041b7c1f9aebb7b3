"""Object detection (MaskAnyNet, Table 7)."""
