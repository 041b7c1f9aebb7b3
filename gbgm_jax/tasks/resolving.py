"""Checks a config, and fills in the values that depend on other values."""

import copy
import dataclasses
import os

from ml_collections import ConfigDict

from gbgm_jax import models
from gbgm_jax.config import check_config, override
from gbgm_jax.errors import require, require_choice
from gbgm_jax.files import not_a_url
from gbgm_jax.masks.blocks import LARGE_SIDE
from gbgm_jax.models.weights.cards import Card
from gbgm_jax.models.weights.loading import architecture
from gbgm_jax.tasks import TASKS, builders
from gbgm_jax.tasks.tampering.task import CELL

PATH_KEYS = (
    *("data.source", "data.tfds_dir", "data.class_list", "model.pretrained"),
    *("reconstruction.lpips", "reconstruction.lpips_trunk"),
)


def with_absolute_paths(config: ConfigDict) -> ConfigDict:
    """A copy that means the same from any working folder."""
    given = {key: not_a_url(config[key]) for key in PATH_KEYS if config[key] != "sample"}
    paths = {key: os.path.expanduser(path) for key, path in given.items()}
    absolute = {key: os.path.abspath(path) for key, path in paths.items() if os.path.exists(path)}
    return override(copy.deepcopy(config), absolute)


def resolve_config(config: ConfigDict) -> ConfigDict:
    """A checked copy, complete enough to rebuild the run."""
    config = with_absolute_paths(config)
    check_config(config)
    require_choice("task", config.task, TASKS)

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
    if defaults := builders.decoder_defaults(config.task):
        section = config[config.task]
        defaults |= card.decoder if card.task == config.task else {}
        section.update({key: value for key, value in defaults.items() if section[key] is None})

    if config.task == "tampering":
        _fit_masks_to_cells(config)
    if masking := builders.build_masking(config.mask):
        config.mask.prob, config.mask.ramp = masking.prob, masking.ramp
    return config


def _fit_masks_to_cells(config: ConfigDict) -> None:
    size = config.data.image_size
    for key in ("data.image_size", "tampering.eval_size"):
        require(config[key] % CELL == 0 < config[key], f"{key} must be a multiple of {CELL}")
    for name in ("gbgm", "random_blocks", "gbgm_stochastic"):
        options = config.mask[name]
        stages = options.get("stages", 2) or 1 + (size >= LARGE_SIDE)
        least = CELL * 2 ** max(stages - 1, 0)
        options.block_size = options.block_size or least
        require(
            options.block_size % least == 0,
            f"for tampering, mask.{name}.block_size must be a multiple of {least}",
        )
