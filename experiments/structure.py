"""The search for a structure-aware method that beats today's baselines. See docs/results.md.

    python main.py compare --config=experiments/structure.py:STAGE --config.data.source=CIFAR100

The half-width fast network trains for 80 epochs on 2,000 images of 20 of CIFAR-100's classes. The
stages score on 2,000 other images of the training split: `establish` has the published methods,
`explore` the candidates, and `controls` their controls. They can share one --workdir.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice

_MIXES = ("texture_labels", "texture_paste", "kept_from_policy")
_MASKS = ("gentle_cutout", "shifted_sampling")


def _candidates(control: bool) -> dict[str, dict[str, object]]:
    methods: dict[str, dict[str, object]] = {}
    for name in (*_MIXES, *_MASKS):
        section = "mix" if name in _MIXES else "mask"
        methods[name + "_control" * control] = {
            f"{section}.name": f"experiments.candidates:{name}",
            f"{section}.prob": 1.0,
            f"{section}.options": {"control": control},
        }
    return methods


def get_config(stage: str) -> ConfigDict:
    require_choice("stage", stage, ("establish", "explore", "controls"))
    config = load_config("cifar100_fast:half")
    config.data.class_limit = 20
    config.data.train_limit = 2000
    config.data.tuning = True
    config.train.epochs = 80
    config.train.checkpoint_every = 10_000
    config.study.seeds = 3
    if stage == "establish":
        config.study.methods = "none,cutout,cutmix,trivialaugment"
    else:
        config.study.custom = _candidates(control=stage == "controls")
    return config
