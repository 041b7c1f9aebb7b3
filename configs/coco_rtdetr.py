"""MaskAnyNet's Table 7: RT-DETR with MaskAnyNet, on COCO.

    python main.py --config=configs/coco_rtdetr.py --config.data.source=COCO_DIR
    python main.py --config=configs/coco_rtdetr.py:r18 --config.data.source=COCO_DIR

The paper reports a gain of 1.42 in mAP@.5, and does not name the size.

RT-DETR's own recipe: 72 epochs at 640 px, AdamW at 1e-4 (1e-5 for the backbone), clipping at 0.1
and a moving average. Our choices: timm's ImageNet weights, whose ResNet-18-D lacks one projection
of RT-DETR's; a cosine schedule; and scales of 0.5 to 1.5 in place of zooming out and cropping.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config
from gbgm_jax.errors import require_choice

# The backbone, the decoder's depth and the fusion blocks' width.
SIZES = {"r50": ("resnet50d", 6, 256), "r18": ("resnet18d", 3, 128)}


def get_config(size: str = "r50") -> ConfigDict:
    require_choice("size", size, SIZES)
    config = base_config()
    config.task = "detection"
    config.data.source = ""
    config.data.image_size = 640
    config.data.resize = "squash"
    config.data.interpolation = "bilinear"
    config.augment.crop = "scaled"
    config.augment.scale = (0.5, 1.5)
    config.augment.jitter = 0.25
    config.mask.name = "none"
    config.model.name, config.detection.decoder_depth, config.detection.fusion_width = SIZES[size]
    config.model.pretrained = f"timm/{config.model.name}.ra2_in1k"
    config.model.maskanynet.enabled = True
    config.detection.detector = "rtdetr"
    config.detection.frozen_norm = size == "r50"
    config.train.epochs = 72
    config.train.batch_size = config.train.rate_batch_size = 16
    config.train.rate_power = 0.5
    config.train.optimizer = "adamw"
    config.train.learning_rate = 1e-5
    config.train.head_rate = 10
    config.train.weight_decay = 1e-4
    config.train.clip_norm = 0.1
    config.train.warmup_steps = 2000
    config.train.ema_decay = 0.9999
    config.train.checkpoint_every = 2000
    return config
