"""Fine-tunes a pretrained ResNet-18 on your own images.

    python main.py --config=configs/finetune.py --config.data.source=DIR
    python main.py --config=configs/finetune.py:timm/resnet50.a1_in1k --config.data.source=DIR

DIR holds a folder for each class, or `train/` and `val/`; a CSV works too. The argument names other
weights, which bring their own architecture and preprocessing. This recipe is ours, and has no
figure in the papers. It masks nothing, because GBGM lowered its score in our study
(docs/results.md); `compare` tells you whether that holds for your data.
"""

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import base_config


def get_config(weights: str = "") -> ConfigDict:
    config = base_config()
    config.data.source = ""
    config.augment.crop = "resized"
    config.augment.scale = (0.5, 1.0)
    config.mask.name = "none"
    config.model.name = "" if weights else "resnet18"
    config.model.pretrained = weights or "timm/resnet18.a1_in1k"
    config.train.epochs = 10
    config.train.batch_size = config.train.rate_batch_size = 32
    config.train.rate_power = 0.5
    config.train.optimizer = "adamw"
    config.train.learning_rate = 1e-4 if weights else 1e-3  # Larger models need a gentler rate.
    config.train.weight_decay = 0.05
    config.train.warmup_epochs = 1
    config.train.label_smoothing = 0.1
    config.train.checkpoint_every = 100
    config.train.log_every = 10
    card = models.read_card(weights) if weights else None
    if card and card.is_an_encoder:  # As in MAE's paper. Its patches' tokens are pooled too.
        config.train.learning_rate, config.train.layer_decay = 5e-4, 0.75
    if card and "dinov2" in card.name:  # The usual rate wears its features down.
        config.train.learning_rate = 2e-5
    return config
