"""What the networks share. A backbone of your own can use these layers too."""

from gbgm_jax.models.layers.basic import batch_norm, conv, dense, drop_branch, layer_norm

__all__ = ["batch_norm", "conv", "dense", "drop_branch", "layer_norm"]
