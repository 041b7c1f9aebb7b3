"""MaskAnyNet's Table 7: RT-DETR with MaskAnyNet, on VOC 07+12, scored on the 2007 test set.

    python main.py --config=configs/voc_rtdetr.py --config.data.source=VOCdevkit

The paper reports a gain of 1.32 in mAP@.5. This is `coco_rtdetr.py`, with its sizes and a shorter
warm-up for the smaller set.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config(size: str = "r50") -> ConfigDict:
    return load_config(f"coco_rtdetr:{size}", {"train.warmup_steps": 1000})
