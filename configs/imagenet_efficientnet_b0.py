"""GBGM's Table V: fine-tunes EfficientNet-B0 on ImageNet with two-stage GBGM.

    python main.py --config=configs/imagenet_efficientnet_b0.py --config.data.source=DIR

The paper reports 74.68% top-1 (74.31% without the mask).

From the paper: 30 epochs, batch 64, AdamW at 1e-4 with weight decay 1e-5, cosine decay, a plain
resize to 224 px, flips, "mild" jitter and "small" rotations. Our choices: pretrained weights, which
that score implies; jitter of 0.1; rotations up to 10 degrees.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.source = "tfds:imagenet2012"
    config.data.resize = "squash"
    config.augment.crop = "none"
    config.augment.jitter = 0.1
    config.augment.rotation = 10
    config.mask.name = "gbgm"
    config.mask.prob = 1.0
    config.model.name = "efficientnet_b0"
    config.model.pretrained = "timm/efficientnet_b0.ra_in1k"
    config.train.epochs = 30
    config.train.batch_size = config.train.rate_batch_size = 64
    config.train.rate_power = 0.5
    config.train.optimizer = "adamw"
    config.train.learning_rate = 1e-4
    config.train.weight_decay = 1e-5
    config.train.checkpoint_every = 2000
    return config
