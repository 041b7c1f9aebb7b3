"""MaskAnyNet's Table 7: YOLO12-n with MaskAnyNet, on VOC 07+12, scored on the 2007 test set.

    python main.py --config=configs/voc_yolo12.py --config.data.source=VOCdevkit

The paper reports a gain of 1.68 in mAP@.5. This is `coco_yolo12.py` for 300 epochs, our choice.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config() -> ConfigDict:
    return load_config("coco_yolo12", {"train.epochs": 300, "detection.plain_end": 10 / 300})
