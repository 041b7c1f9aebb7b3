"""Trains a detector on your own images and boxes, from pretrained weights.

    python main.py --config=configs/finetune_detector.py --config.data.source=DIR
    python main.py --config=configs/finetune_detector.py:WEIGHTS --config.data.source=DIR

DIR holds COCO, VOC, YOLO or labelme data. By default it puts YOLO12-n's neck and heads on a
pretrained ResNet-18. WEIGHTS may be another backbone's, or a whole detector's, such as
`PekingU/rtdetr_r18vd` or an export. That keeps its architecture and its image size, and gets a new
class head for your classes.

On BCCD's test list the default reaches mAP@.5 of 0.880, in 14 minutes on two AVX2 cores.
"""

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import base_config


def get_config(weights: str = "") -> ConfigDict:
    config = base_config()
    config.task = "detection"
    config.data.source = ""
    config.augment.crop = "scaled"
    config.augment.scale = (0.8, 1.25)
    config.augment.jitter = 0.1
    config.mask.name = "none"
    config.model.name = "" if weights else "resnet18"
    config.model.pretrained = weights or "timm/resnet18.a1_in1k"

    train = config.train
    train.epochs = 12
    train.batch_size = train.rate_batch_size = 4
    train.rate_power = 0.5
    train.optimizer = "adamw"
    train.learning_rate = 5e-4
    train.head_rate = 5
    train.weight_decay = 0.05
    train.clip_norm = 10
    train.warmup_epochs = 1
    train.eval_every_epochs = 4
    train.checkpoint_every = 200
    train.log_every = 10

    detector = models.read_card(weights).decoder.get("detector") if weights else None
    if detector is None:
        config.model.frozen_stages = 1
        config.data.image_size = 256
        config.data.resize = "squash"
        config.data.interpolation = "bilinear"
    if detector == "rtdetr":  # Its authors' rates, for a batch of 16.
        train.learning_rate, train.rate_batch_size, train.head_rate = 1e-5, 16, 10
        train.weight_decay, train.clip_norm = 1e-4, 0.1
    return config
