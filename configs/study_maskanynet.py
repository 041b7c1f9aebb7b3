"""MaskAnyNet's Tables 2 to 8 and Figure 4 as studies.

    python main.py compare --config=configs/study_maskanynet.py:STUDY,NETWORK,DATA

STUDY is gain (Tables 2 and 3), parts (Table 4), strategies (Table 5), fusion (Table 6) or ratios
(Figure 4, which it draws as sweep.png). NETWORK and DATA are those of `maskanynet.py`; the paper's
ablations use imagenet. The report shows the gains in top-1 that the paper's text states.

Table 7 is `study_maskanynet.py:detection,NETWORK,DATA`, with the gains in mAP@.5. NETWORK is
yolo12, rtdetr_r50 or rtdetr_r18, and DATA is coco or voc.

Table 8 is `study_maskanynet.py:segmentation,NETWORK`, with the gains in mIoU. NETWORK is
deeplab_resnet101, deeplab_efficientnet_b0, segformer_b0 or segformer_b4.
"""

from typing import Any

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice
from gbgm_jax.masks.stitching import STRATEGIES

PAPER_GAINS = {
    "cifar10": {"resnet34": 1.56, "efficientnetv2": 1.03, "vit": 0.42, "swin": 0.67},
    "cifar100": {"resnet34": 1.78, "efficientnetv2": 1.42, "vit": 0.97},
    "tiny_imagenet": {"resnet34": 2.08, "efficientnetv2": 1.28, "vit": 1.68, "swin": 1.71},
    "imagenet": {"resnet34": 1.45, "vit": 1.56},
}
DETECTION_GAINS = {
    "coco": {"yolo12": 1.89, "rtdetr_r50": 1.42},
    "voc": {"yolo12": 1.68, "rtdetr_r50": 1.32},
}
SEGMENTATION_GAINS = {
    "deeplab_resnet101": 1.22,
    "deeplab_efficientnet_b0": 1.83,
    "segformer_b0": 1.28,
    "segformer_b4": 0.71,
}


def variant(**options: Any) -> dict[str, Any]:
    return {f"model.maskanynet.{key}": v for key, v in {"enabled": True, **options}.items()}


# The methods of each study, besides the plain network and the default MaskAnyNet.
STUDIES = {
    "gain": {"control": variant(prob=0)},
    "detection": {"control": variant(prob=0)},
    "segmentation": {"control": variant(prob=0)},
    "parts": {"mask_only": variant(fusion="none"), "mask_and_reuse": variant(ffa_depth=0)},
    "strategies": {name: variant(strategy=name) for name in STRATEGIES[1:]},
    "fusion": {f"{level}_fusion": variant(fusion=level) for level in ("image", "decision")},
    "ratios": {name: variant(strategy=name) for name in STRATEGIES[1:]},
}


def get_config(study: str = "gain", network: str = "", data: str = "") -> ConfigDict:
    require_choice("study", study, STUDIES)
    if study == "segmentation":
        network, gains = network or "deeplab_resnet101", SEGMENTATION_GAINS
        require_choice("network", network, gains)
        config = load_config("ade20k_" + network.replace("_", ":", 1))
    elif study == "detection":
        network, data = network or "yolo12", data or "coco"
        require_choice("network", network, ("yolo12", "rtdetr_r50", "rtdetr_r18"))
        require_choice("data", data, DETECTION_GAINS)
        config, gains = load_config(f"{data}_{network.replace('_', ':')}"), DETECTION_GAINS[data]
    else:
        network, data = network or "resnet34", data or "cifar10"
        config, gains = load_config(f"maskanynet:{network},{data}"), PAPER_GAINS[data]
    config.study.custom = STUDIES[study]
    config.study.methods = ",".join(["none", *STUDIES[study], "maskanynet"])
    if study == "ratios":
        config.study.sweep = {"model.maskanynet.ratio": [0.1, 0.25, 0.4, 0.55]}
    if network in gains:
        config.study.paper = {"maskanynet": f"+{gains[network]:.2f}"}
    return config
