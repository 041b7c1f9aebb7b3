"""Pretrained weights and exports: finding, describing, renaming, loading and writing them."""
