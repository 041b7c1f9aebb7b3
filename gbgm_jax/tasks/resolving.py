"""Checks a config, and fills in the values that depend on other values."""

import copy
import dataclasses
import os

import jax
from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import check_config
from gbgm_jax.errors import require_choice
from gbgm_jax.models.cards import Card
from gbgm_jax.models.weights import architecture
from gbgm_jax.tasks import TASKS, builders


def resolve_config(config: ConfigDict) -> ConfigDict:
    """A checked copy, complete enough to rebuild the run from any working folder."""
    config = copy.deepcopy(config)
    check_config(config)
    require_choice("task", config.task, TASKS)
    for section, key in (("data", "source"), ("data", "tfds_dir"), ("model", "pretrained")):
        path = os.path.expanduser(config[section][key])
        if path != "sample" and os.path.exists(path):
            config[section][key] = os.path.abspath(path)

    model, card = config.model, Card()
    if model.name or not model.pretrained:
        require_choice("model", model.name, models.BACKBONES)
    if model.pretrained:
        card = models.read_card(model.pretrained)
        model.name = architecture(model.pretrained, card, model.name)
    if model.norm_epsilon is None:
        model.norm_epsilon = card.options.get("norm_epsilon")
    for key, value in dataclasses.asdict(card.preprocessing).items():
        if config.data[key] is None:
            config.data[key] = value
    builders.build_resizer(config)

    if masking := builders.build_masking(config.mask):
        config.mask.prob, config.mask.ramp = masking.prob, masking.ramp
    if config.train.dtype == "auto":
        config.train.dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return config
