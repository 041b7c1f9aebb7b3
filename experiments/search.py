"""The search for a setting in which masking pays, and for a better mask. See docs/results.md.

    python main.py compare --config=experiments/search.py:SETTING,STAGE --config.data.source=CIFAR

Every setting trains on 1,000 images. The stages `screen` and `explore` score on images held out of
the training set; `confirm` scores on the test set, under fresh seeds.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config, override
from gbgm_jax.errors import require_choice

_SETTINGS: dict[str, dict[str, object]] = {
    "long": {"train.epochs": 200},
    "deep": {"train.epochs": 120, "model.name": "cifar_resnet20", "study.seeds": 1},
    "wide": {"train.epochs": 100, "model.name": "resnet18"},
    "finetune": {"data.image_size": 64, "data.eval_limit": 4000},
    "no_crop_flip": {"train.epochs": 100, "augment.crop": "none", "augment.flip": False},
}
_FINETUNE = "finetune:timm/resnet18.a1_in1k"
_STRONGER = {"mask.name": "gbgm", "mask.prob": 1.0, "mask.gbgm.ratio": 0.3}
_VARIANTS = {
    "gbgm_30": _STRONGER,
    "gbgm_30_half": _STRONGER | {"mask.prob": 0.5},
    "radius_30": _STRONGER | {"mask.gbgm.score": "radius"},
    "random_30": {"mask.name": "random_blocks", "mask.prob": 1.0, "mask.random_blocks.ratio": 0.3},
    **{
        f"{name}_30": {"mask.name": f"experiments.variants:{name}", "mask.prob": 1.0}
        for name in ("sampled", "offset", "structure", "structure_sampled")
    },
    "maskanynet_gbgm": {
        "model.maskanynet.enabled": True,
        "model.maskanynet.strategy": "experiments.variants:gbgm_reuse",
    },
}
_PUBLISHED = "none,gbgm,cutout,random_erasing,hide_and_seek,gridmask,maskanynet"
_CONFIRM: dict[str, dict[str, object]] = {
    "wide": {"study.methods": "none,gbgm"},
    "finetune": {"study.methods": "none,gbgm", "mask.prob": 0.5},
    # The best published mask, the best variant and its control, as `explore` ranked them.
    "no_crop_flip": {"study.methods": "none,gbgm,gridmask,structure_sampled_30,random_30"},
}


def get_config(setting: str, stage: str) -> ConfigDict:
    require_choice("setting", setting, _SETTINGS)
    require_choice("stage", stage, ("screen", "explore", "confirm"))
    config = load_config(_FINETUNE if setting == "finetune" else "study_small_cifar")
    config.data.train_limit = 1000
    config.data.tuning = True
    config.mask.prob = 1.0
    config.train.eval_every_epochs = 0
    config.train.checkpoint_every = 10_000
    config.study.seeds = 2
    config.study.methods = "none,gbgm,cutout"
    if stage == "explore":
        config.study.methods = ",".join([_PUBLISHED, *_VARIANTS])
    elif stage == "confirm":
        require_choice("setting to confirm", setting, _CONFIRM)
        override(config, {"data.tuning": False, "seed": 100, "study.seeds": 5} | _CONFIRM[setting])
    if _VARIANTS.keys() & set(config.study.methods.split(",")):
        config.study.custom = _VARIANTS
    return override(config, _SETTINGS[setting])
