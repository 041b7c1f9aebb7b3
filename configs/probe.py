"""A linear probe: how well do frozen features tell your classes apart?

    python main.py --config=configs/probe.py --config.data.source=DIR
    python main.py --config=configs/probe.py:facebook/vit-mae-base --config.data.source=DIR

It runs the network once over the images, standardises the features, and fits a logistic regression.
The argument names the weights, which are DINOv2-small's by default. The run is an ordinary
classifier's, so `eval`, `predict` and `export` work on it.

With `facebook/vit-mae-base` at 112 px, the flower photos give 87.2% top-1, in 19 core-minutes.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config(weights: str = "") -> ConfigDict:
    config = base_config()
    config.task = "probe"
    config.data.source = ""
    config.model.name = "" if weights else "vit_small_patch14_dinov2"
    config.model.pretrained = weights or "facebook/dinov2-small"
    config.train.batch_size = 32
    return config
