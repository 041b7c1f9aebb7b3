"""Checks of config values that need neither data nor a model."""

from ml_collections import ConfigDict

from gbgm_jax.augment.pipeline import FILLS
from gbgm_jax.augment.policies import POLICIES
from gbgm_jax.errors import require, require_choice, require_fraction, require_positive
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
    "train.optimizer": ("sgd", "adamw"),
    "train.schedule": ("cosine", "polynomial"),
}
_FRACTIONS = (
    "mask.prob",
    "mask.ramp",
    "model.maskanynet.prob",
    "augment.jitter",
    "train.layer_decay",
)
_BELOW_ONE = (
    *("data.val_fraction", "model.dropout", "model.drop_path"),
    *("train.momentum", "train.ema_decay", "train.label_smoothing"),
)
_POSITIVE = (
    *("data.val_fraction", "train.epochs", "train.batch_size", "train.accumulate"),
    *("train.checkpoint_every", "train.log_every"),
)


def check_config(config: ConfigDict) -> None:
    for key, choices in _CHOICES.items():
        require_choice(key, config[key], choices)
    for key in _FRACTIONS:
        require_fraction(key, config[key] or 0)
    for key in _BELOW_ONE:
        require(0 <= config[key] < 1, f"{key} must be from 0 to below 1, not {config[key]}")
    for key in _POSITIVE:
        require_positive(key, config[key])
    for section in ("data", "augment", "model", "segmentation", "train"):
        for name, value in config[section].items():
            if isinstance(value, int | float):
                require(value >= 0, f"{section}.{name} must not be negative, not {value}")
    require(0 <= config.seed < 2**31, f"seed must be from 0 to {2**31 - 1}, not {config.seed}")
    segmenting = config.task == "segmentation"
    require(
        config.augment.crop != ("resized" if segmenting else "scaled"),
        f"augment.crop={config.augment.crop} does not apply to {config.task}; "
        f"use {'scaled' if segmenting else 'resized'}",
    )
    require(
        not config.model.input_size or config.task == "classification",
        "model.input_size applies only to classification",
    )
    betas = config.train.betas
    require(
        len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
        f"train.betas must be two numbers from 0 to below 1, not {betas}",
    )
    for key in ("data.mean", "data.std"):
        require(config[key] is None or len(config[key]) == 3, f"{key} needs three numbers")
    require_positive("data.std", min(config.data.std or [1]))
