"""MaskAnyNet's Table 7: YOLO12-n with MaskAnyNet, on COCO.

    python main.py --config=configs/coco_yolo12.py --config.data.source=COCO_DIR

The paper reports a gain of 1.89 in mAP@.5 on COCO.

YOLO12's own recipe: 600 epochs at 640 px, mosaic but for the last 10, and SGD at 0.01 with weight
decay 5e-4 on the loss summed over 64 images. Ours is a mean, so the rate is 64 times that, and the
decay and the clipping 64 times less. docs/detection.md lists where ours still differs.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.task = "detection"
    config.data.source = ""
    config.data.image_size = 640
    config.augment.crop = "scaled"
    config.augment.scale = (0.5, 1.5)
    config.augment.jitter = 0.4
    config.augment.hue = 0.015
    config.mask.name = "none"
    config.model.name = "yolo12n"
    config.model.norm_momentum = 0.03
    config.model.maskanynet.enabled = True
    config.detection.detector = "yolo12"
    config.detection.mosaic = 1.0
    config.detection.plain_end = 10 / 600
    config.train.epochs = 600
    config.train.batch_size = config.train.rate_batch_size = 64
    config.train.learning_rate = 0.01 * 64
    config.train.weight_decay = 5e-4 / 64
    config.train.clip_norm = 10 / 64
    config.train.momentum = 0.937
    config.train.nesterov = True
    config.train.schedule = "polynomial"
    config.train.power = 1.0
    config.train.final_rate = 0.01
    config.train.warmup_epochs = 3
    config.train.warmup_momentum = 0.8
    config.train.ema_decay = 0.9999
    config.train.eval_every_epochs = 10
    return config
