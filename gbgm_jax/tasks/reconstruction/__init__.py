"""Masked image reconstruction with an MAE (GBGM, section IV-B)."""
