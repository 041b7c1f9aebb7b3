"""Checks of config values that need neither data nor a model."""

from ml_collections import ConfigDict

from gbgm_jax.augment.pipeline import FILLS
from gbgm_jax.augment.policies import POLICIES
from gbgm_jax.errors import (
    require,
    require_choice,
    require_fraction,
    require_positive,
    require_range,
)
from gbgm_jax.masks.patches import GUIDES

_CHOICES = {
    "data.eval_split": ("", "val", "test", "holdout"),
    "augment.crop": ("pad", "resized", "scaled", "none"),
    "augment.padding_mode": ("reflect", "zeros"),
    "augment.policy": ("none", *POLICIES),
    "mask.fill": FILLS,
    "model.maskanynet.fusion": ("features", "image", "decision", "none"),
    "reconstruction.eval_mask": tuple(GUIDES),
    "train.dtype": ("auto", "float32", "bfloat16"),
    "train.optimizer": ("sgd", "adamw", "muon"),
    "train.schedule": ("cosine", "polynomial"),
}
_FRACTIONS = (
    "mask.prob",
    "mask.ramp",
    "model.maskanynet.prob",
    "augment.jitter",
    "train.layer_decay",
    *("detection.mosaic", "detection.nms_iou", "detection.min_score", "tampering.misaligned"),
)
_BELOW_ONE = (
    *("data.val_fraction", "model.dropout", "model.drop_path"),
    *("train.momentum", "train.muon.momentum", "train.ema_decay", "train.label_smoothing"),
)
_POSITIVE = (
    *("data.val_fraction", "train.epochs", "train.batch_size", "train.accumulate"),
    *("train.checkpoint_every", "train.log_every", "train.muon.iterations"),
    *("detection.max_boxes", "detection.max_detections"),
)
_NEVER_NEGATIVE = (
    *("data", "augment", "model", "train", "train.muon"),
    *("segmentation", "detection", "tampering"),
)
_CROPS = {
    "segmentation": ("pad", "scaled", "none"),
    "detection": ("pad", "scaled", "none"),
    "tampering": ("none", "scaled"),
}
# Below quality 75, a JPEG's quantisation steps pass the 63 that ADCD-Net can embed.
_WHOLE_RANGES = {"tampering.passes": (1, 10), "tampering.quality": (75, 100)}


def check_config(config: ConfigDict) -> None:
    for key, choices in _CHOICES.items():
        require_choice(key, config[key], choices)
    for key in _FRACTIONS:
        require_fraction(key, config[key] or 0)
    for key in _BELOW_ONE:
        require(0 <= config[key] < 1, f"{key} must be from 0 to below 1, not {config[key]}")
    for key in _POSITIVE:
        require_positive(key, config[key])
    for section in _NEVER_NEGATIVE:
        for name, value in config[section].items():
            if isinstance(value, int | float):
                require(value >= 0, f"{section}.{name} must not be negative, not {value}")
    require(0 <= config.seed < 2**31, f"seed must be from 0 to {2**31 - 1}, not {config.seed}")
    crops = _CROPS.get(config.task, ("pad", "resized", "none"))
    require(
        config.augment.crop in crops,
        f"augment.crop={config.augment.crop} does not apply to {config.task}; "
        f"use {crops[1]} or none",
    )
    if config.augment.crop == "scaled":
        require_range("augment.scale", config.augment.scale)
    for key, (least, most) in _WHOLE_RANGES.items():
        bounds = config[key]
        require(
            list(map(type, bounds)) == [int, int] and least <= bounds[0] <= bounds[1] <= most,
            f"{key} must be whole numbers (low, high) from {least} to {most}, not {bounds}",
        )
    for key in ("model.input_size", "augment.alternate_flips"):
        applies = not config[key] or config.task == "classification"
        require(applies, f"{key} applies only to classification")
    betas = config.train.betas
    require(
        len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
        f"train.betas must be two numbers from 0 to below 1, not {betas}",
    )
    for key in ("data.mean", "data.std"):
        require(config[key] is None or len(config[key]) == 3, f"{key} needs three numbers")
    require_positive("data.std", min(config.data.std or [1]))
