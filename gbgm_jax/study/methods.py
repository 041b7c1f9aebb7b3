"""A study's methods: named sets of config overrides, over the config with its masking removed."""

import copy
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from gbgm_jax import masks
from gbgm_jax.config import override
from gbgm_jax.errors import InputError, require, require_choice
from gbgm_jax.masks.blocks import LARGE_SIDE
from gbgm_jax.tasks.builders import build_network
from gbgm_jax.tasks.resolving import resolve_config

# Few, because every added comparison widens the intervals.
_USUAL_METHODS = "none,gbgm,random_blocks,cutout,maskanynet"
DEFAULT_METHODS = {
    "reconstruction": "random,gbgm,gbgm_hidden",
    "tampering": "none,gbgm,random_blocks",
}

_UNMASKED = {
    "mask.name": "none",
    "mask.prob": None,
    "mask.ramp": None,
    "model.maskanynet.enabled": False,
    "reconstruction.hide_structure": False,
}
# With another value for one of these, scores would no longer be paired.
_SHARED = (
    *("seed", "task", "study.", "data.source", "data.tfds_dir", "data.eval_", "data.tuning"),
    *("data.val_fraction", "data.split_seed", "data.skip_unreadable"),
    *("data.class_", "data.ignore_zero", "reconstruction.eval_", "tampering.eval_"),
)


def built_in_methods(config: ConfigDict) -> dict[str, dict[str, Any]]:
    """GBGM's relatives use the config's probability; the other masks use their published one."""
    mask = config.mask
    often = {"mask.prob": mask.prob, "mask.ramp": mask.ramp}
    gbgms_area = {f"mask.random_blocks.{key}": mask.gbgm[key] for key in mask.random_blocks}
    side = resolve_config(config).data.image_size
    hidden = {"mask.name": "gbgm", "reconstruction.hide_structure": True, **often}
    of_an_mae = {"random": {}, "gbgm_hidden": hidden} if config.task == "reconstruction" else {}
    return {
        "none": {},
        **of_an_mae,
        **{name: {"mask.name": name} for name in masks.MASKS},
        "gbgm": {"mask.name": "gbgm", **often},
        "gbgm_radius": {"mask.name": "gbgm", "mask.gbgm.score": "radius", **often},
        "gbgm_stochastic": {"mask.name": "gbgm_stochastic", **often},
        "random_blocks": {"mask.name": "random_blocks", **gbgms_area, **often},
        "random_erasing": {"mask.name": "random_erasing", "mask.fill": "noise"},
        "autoaugment": {"augment.policy": "imagenet" if side >= LARGE_SIDE else "cifar10"},
        "maskanynet": {"model.maskanynet.enabled": True},
        "maskanynet_control": {"model.maskanynet.enabled": True, "model.maskanynet.prob": 0.0},
        "no_crop_flip": {"augment.crop": "none", "augment.flip": False},
    }


def method_configs(config: ConfigDict) -> dict[str, ConfigDict]:
    """A resolved config for each method. The first is the baseline."""
    known = built_in_methods(config)
    custom = config.study.custom or {}
    for name, overrides in custom.items():
        require(
            isinstance(name, str) and name not in known, f"study.custom cannot be named {name!r}"
        )
        require(
            isinstance(overrides, Mapping), f"study.custom[{name!r}] must be a dict of config keys"
        )
        for key in overrides:
            require(not key.startswith(_SHARED), f"{name} sets {key}, which all methods must share")
    default = (
        ",".join(["none", *custom]) if custom else DEFAULT_METHODS.get(config.task, _USUAL_METHODS)
    )
    names = [name.strip() for name in (config.study.methods or default).split(",") if name.strip()]
    require(len(names) > 1, "study.methods needs a baseline and at least one other method")
    require(len(set(names)) == len(names), "study.methods names a method twice")
    known |= custom

    configs = {}
    for name in names:
        if ":" not in name:
            require_choice("method", name, known)
        overrides = known.get(name, {"mask.name": name, "mask.prob": config.mask.prob})
        try:
            configs[name] = resolve_config(override(copy.deepcopy(config), _UNMASKED | overrides))
        except InputError as error:
            raise InputError(f"method {name}: {error}") from error
    if config.task == "reconstruction":
        grids = {(c.data.image_size, build_network(c, 0).backbone.patch) for c in configs.values()}
        require(
            len(grids) == 1, "methods must share the image and patch sizes, to share their masks"
        )
    return configs
