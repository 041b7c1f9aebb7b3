"""The bundled recipes as trainers, with no data set or weights at hand."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from gbgm_jax.config import load_config, resolve
from gbgm_jax.train.devices import Devices
from gbgm_jax.train.trainer import Trainer

# Each recipe, with the number of classes in its data. Arguments that change only that number or
# the run's length are left out, and so are the studies, which train these recipes.
RECIPES = {
    **{f"quickstart:{task}": 10 for task in ("classification", "reconstruction", "detection")},
    "quickstart:segmentation": 11,
    "quickstart:tampering": 2,
    "cifar10_fast": 10,
    "cifar100_fast": 100,
    **{f"cifar10_resnet:{depth}": 10 for depth in (20, 44, 110, 1202)},
    "cifar100_efficientnet_l2": 100,
    "imagenet_efficientnet_b0": 1000,
    "imagenet_swin": 1000,
    "imagenet100_mae": 100,
    **{
        f"maskanynet:{network},{data}": classes
        for network in ("resnet34", "efficientnetv2", "vit", "swin")
        for data, classes in (("cifar100", 100), ("imagenet", 1000))
    },
    "finetune": 100,
    "finetune_deeplab": 20,
    "finetune_detector": 20,
    "ade20k_deeplab": 150,
    "ade20k_segformer:b0": 150,
    "ade20k_segformer:b4": 150,
    "coco_yolo12": 80,
    "coco_rtdetr:r50": 80,
    "voc_yolo12": 20,
    "voc_rtdetr:r18": 20,
    "doctamper_adcd": 2,
}

# A small recipe for each task, and for each detector, as its config and overrides.
SMALL_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "classification": ("quickstart", {}),
    "reconstruction": ("quickstart:reconstruction", {}),
    "segmentation": ("quickstart:segmentation", {}),
    "yolo12": ("quickstart:detection", {}),
    "rtdetr": (
        "quickstart:detection",
        {
            "model.name": "resnet18",
            "detection.detector": "rtdetr",
            "detection.queries": 30,
            "detection.decoder_depth": 2,
            "detection.fusion_width": 64,
            "detection.denoising": 16,
            "train.learning_rate": 5e-4,
            "train.clip_norm": 0.1,
        },
    ),
    "tampering": ("quickstart:tampering", {}),
}


def offline_trainer(
    spec: str, devices: Devices, overrides: Mapping[str, Any] | None = None
) -> Trainer:
    """A trainer whose programs have the recipe's real shapes, built on the bundled sample.

    Args:
        spec: A config, as `--config` takes it.
        devices: What the programs are for.
        overrides: Further settings.
    """
    offline = {"data.source": "sample", "data.class_limit": 0, "model.pretrained": ""}
    settings = resolve(load_config(spec, offline | dict(overrides or {})))
    dataset = settings.open_dataset()
    if dataset.class_names and spec in RECIPES:
        dataset = dataclasses.replace(dataset, class_names=list(map(str, range(RECIPES[spec]))))
    return Trainer(settings, dataset, devices)
