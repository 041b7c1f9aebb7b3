"""A check that a detector can learn: it must fit a few photos, and is scored on the same ones.

    python main.py --config=experiments/fit_photos.py:DETECTOR --config.data.source=DIR

DETECTOR is yolo12 or rtdetr. DIR lists the photos as both its train and its val split.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config, override
from gbgm_jax.errors import require_choice

_SHARED = {
    "data.resize": "squash",
    "augment.crop": "none",
    "augment.flip": False,
    "augment.jitter": 0,
    "model.pretrained": "",
    "model.maskanynet.enabled": False,
    "detection.mosaic": 0,
    "detection.max_boxes": 40,
    "train.optimizer": "adamw",
    "train.weight_decay": 1e-4,
    "train.head_rate": 1,
    "train.ema_decay": 0,
    "train.warmup_steps": 20,
    "train.eval_every_epochs": 50,
}
_RECIPES: dict[str, tuple[str, dict[str, object]]] = {
    "yolo12": (
        "coco_yolo12",
        {
            "data.image_size": 224,
            "train.steps": 400,
            "train.batch_size": 8,
            "train.learning_rate": 4e-3,
        },
    ),
    "rtdetr": (
        "coco_rtdetr:r18",
        {
            "data.image_size": 128,
            "model.name": "resnet18vd",
            "detection.queries": 60,
            "detection.denoising": 40,
            "train.steps": 500,
            "train.batch_size": 4,
            "train.learning_rate": 4e-4,
            "train.eval_every_epochs": 25,
        },
    ),
}


def get_config(detector: str = "yolo12") -> ConfigDict:
    require_choice("detector", detector, _RECIPES)
    recipe, overrides = _RECIPES[detector]
    return override(load_config(recipe, _SHARED), overrides)
