"""Fine-tunes a pretrained network on your own images: by default DINOv2-small, at 112 px.

    python main.py --config=configs/finetune.py --config.data.source=DIR
    python main.py --config=configs/finetune.py:timm/resnet18.a1_in1k --config.data.source=DIR

DIR holds a folder for each class, or `train/` and `val/`; a CSV works too. The argument names other
weights, which bring their own architecture and preprocessing. The default gave the best score for
its time in our measurement (docs/results.md). If your classes differ in fine detail, raise
`data.image_size`. This recipe is ours, and has no figure in the papers. It masks nothing, because
GBGM lowered the score of a fine-tune in our study; `compare` tells you if that holds for yours.
"""

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import base_config

_DEFAULT_NAME = "vit_small_patch14_dinov2"


def get_config(weights: str = "") -> ConfigDict:
    config = base_config()
    config.data.source = ""
    config.augment.crop = "resized"
    config.augment.scale = (0.5, 1.0)
    config.mask.name = "none"
    config.model.name = "" if weights else _DEFAULT_NAME
    config.model.pretrained = weights or "facebook/dinov2-small"
    if not weights:
        config.data.image_size = 112
    config.train.epochs = 10
    config.train.batch_size = config.train.rate_batch_size = 32
    config.train.rate_power = 0.5
    config.train.optimizer = "adamw"
    config.train.weight_decay = 0.05
    config.train.warmup_epochs = 1
    config.train.label_smoothing = 0.1
    config.train.checkpoint_every = 100
    config.train.log_every = 10

    card = models.read_card(weights) if weights else None
    if card is None or "dinov2" in card.name:  # A higher rate wears its features down.
        config.train.learning_rate = 2e-5
    elif card.is_an_encoder:  # As in MAE's paper. Its patches' tokens are pooled too.
        config.train.learning_rate, config.train.layer_decay = 5e-4, 0.75
    else:  # Larger models need a gentler rate.
        config.train.learning_rate = 1e-3 if card.name == "resnet18" else 1e-4
    return config
