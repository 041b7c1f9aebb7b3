"""Trains DeepLabV3+ on a pretrained ResNet-18, on your own images and masks.

    python main.py --config=configs/finetune_deeplab.py --config.data.source=DIR

DIR holds `images/` and `masks/`, by themselves or in `train/` and `val/`. This recipe is ours, and
has no figure in the papers. On 184 frames of CamVid it reaches mIoU 0.634, in 27 minutes of one
AVX2 core.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ade20k_deeplab:resnet18")
    config.data.image_size = 192
    config.augment.scale = (0.75, 1.5)
    config.augment.jitter = 0.1
    config.model.maskanynet.enabled = False
    config.model.frozen_stages = 1
    config.segmentation.decoder_width = 96
    config.segmentation.auxiliary = False
    config.segmentation.dice = 3.0  # With less, a short run may never learn a rare class.
    config.segmentation.windows = True
    config.segmentation.eval_flip = True
    config.train.steps = 0
    config.train.epochs = 20
    config.train.batch_size = config.train.rate_batch_size = 4
    config.train.rate_power = 0.5
    config.train.head_rate = 2
    config.train.optimizer = "adamw"
    config.train.learning_rate = 1e-3
    config.train.weight_decay = 0.05
    config.train.warmup_epochs = 0.5
    config.train.eval_every_epochs = 10
    config.train.checkpoint_every = 200
    config.train.log_every = 10
    return config
