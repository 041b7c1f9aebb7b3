"""MaskAnyNet's Table 8: DeepLabV3+ with MaskAnyNet on ADE20K.

    python main.py --config=configs/ade20k_deeplab.py --config.data.source=ADEChallengeData2016
    python main.py --config=configs/ade20k_deeplab.py:efficientnet_b0 --config.data.source=DIR

The paper reports gains in mIoU of 1.22 on ResNet-101 and 1.83 on a light backbone that it does not
name; ours are efficientnet_b0 and resnet18.

The paper keeps each network's usual recipe: SGD at 0.01 with polynomial decay, and 160,000 steps on
16 crops of 512 px, with the auxiliary head under which ADE20K's figures are reported. Our choices:
weight decay 1e-4, scales of 0.5 to 2, and jitter of 0.25.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config
from gbgm_jax.errors import require_choice

WEIGHTS = {
    "resnet101": "timm/resnet101.tv_in1k",
    "efficientnet_b0": "timm/efficientnet_b0.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
}


def get_config(backbone: str = "resnet101") -> ConfigDict:
    require_choice("backbone", backbone, WEIGHTS)
    config = base_config()
    config.task = "segmentation"
    config.data.source = ""
    config.data.image_size = 512
    config.data.interpolation = "bilinear"
    config.augment.crop = "scaled"
    config.augment.scale = (0.5, 2.0)
    config.augment.jitter = 0.25
    config.mask.name = "none"
    config.model.name = backbone
    config.model.pretrained = WEIGHTS[backbone]
    config.model.dropout = 0.1
    config.model.maskanynet.enabled = True
    config.segmentation.decoder = "deeplab"
    config.segmentation.auxiliary = True
    config.train.steps = 160_000
    config.train.batch_size = config.train.rate_batch_size = 16
    config.train.learning_rate = 0.01
    config.train.weight_decay = 1e-4
    config.train.schedule = "polynomial"
    config.train.eval_every_epochs = 10
    config.train.checkpoint_every = 2000
    return config
