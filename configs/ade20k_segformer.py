"""MaskAnyNet's Table 8: SegFormer with MaskAnyNet on ADE20K.

    python main.py --config=configs/ade20k_segformer.py --config.data.source=ADEChallengeData2016
    python main.py --config=configs/ade20k_segformer.py:b4 --config.data.source=DIR

The paper reports gains in mIoU of 1.28 on B0 and 0.71 on B4. SegFormer's published scores start
from an encoder trained on ImageNet, whose weights are for non-commercial use; name a safetensors
copy in `model.pretrained`, or it starts from scratch.

SegFormer's own recipe: AdamW at 6e-5, ten times that for the decoder, 1,500 steps of warm-up and
linear decay. The data and the steps are those of `ade20k_deeplab.py`.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice

DECODER_WIDTHS = {"b0": 256, "b4": 768}


def get_config(size: str = "b0") -> ConfigDict:
    require_choice("size", size, DECODER_WIDTHS)
    config = load_config("ade20k_deeplab")
    config.model.name = f"mit_{size}"
    config.model.pretrained = ""
    config.model.drop_path = 0.1
    config.segmentation.decoder = "segformer"
    config.segmentation.auxiliary = False
    config.segmentation.decoder_width = DECODER_WIDTHS[size]
    config.train.optimizer = "adamw"
    config.train.learning_rate = 6e-5
    config.train.rate_power = 0.5
    config.train.head_rate = 10
    config.train.weight_decay = 0.01
    config.train.power = 1.0
    config.train.warmup_steps = 1500
    return config
