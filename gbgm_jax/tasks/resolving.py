"""Checks a config, and fills in the values that depend on other values."""

import copy
import os

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import check_config
from gbgm_jax.errors import require_choice
from gbgm_jax.tasks import TASKS, builders

_PLAIN = {
    "image_size": 224,
    "resize": "crop",
    "crop_fraction": 1.0,
    "interpolation": "bilinear",
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}


def resolve_config(config: ConfigDict) -> ConfigDict:
    """A checked copy, complete enough to rebuild the run from any working folder."""
    config = copy.deepcopy(config)
    check_config(config)
    require_choice("task", config.task, TASKS)
    require_choice("model", config.model.name, models.BACKBONES)
    for key, value in _PLAIN.items():
        if config.data[key] is None:
            config.data[key] = value
    if masking := builders.build_masking(config.mask):
        config.mask.prob, config.mask.ramp = masking.prob, masking.ramp
    builders.build_resizer(config)
    for key in ("source", "tfds_dir"):
        path = os.path.expanduser(config.data[key])
        if path != "sample" and os.path.exists(path):
            config.data[key] = os.path.abspath(path)
    return config
