"""The search for a structure-aware method that beats today's baselines. See docs/results.md.

    python main.py compare --config=experiments/structure.py:STAGE --config.data.source=DIR

The half-width fast network trains for 100 epochs on 10,000 of CIFAR-100's images.

- `explore` scores the published methods, the candidates and their controls on other images of the
  training split.
- `confirm` scores the best of those, GBGM and MaskAnyNet on the test images, under fresh seeds.
- `flowers` does the same on all of the flower photos, at the same 32 px.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice

_MIXES = ("texture_labels", "texture_paste", "kept_from_policy")
_MASKS = ("gentle_cutout", "shifted_sampling")
_PUBLISHED = ("none", "cutout", "mixup", "cutmix", "saliencymix", "trivialaugment")
_CONFIRMED = ("none", "cutout", "cutmix", "trivialaugment", "gbgm", "maskanynet")


def _candidates() -> dict[str, dict[str, object]]:
    methods: dict[str, dict[str, object]] = {}
    for name in (*_MIXES, *_MASKS):
        section = "mix" if name in _MIXES else "mask"
        for control in (False, True):
            methods[name + "_control" * control] = {
                f"{section}.name": f"experiments.candidates:{name}",
                f"{section}.prob": 1.0,
                f"{section}.options": {"control": control},
            }
    return methods


def get_config(stage: str) -> ConfigDict:
    require_choice("stage", stage, ("explore", "confirm", "flowers"))
    config = load_config("cifar100_fast:half")
    config.train.epochs = 100
    config.train.checkpoint_every = 100_000
    config.study.custom = _candidates()
    if stage != "flowers":
        config.data.train_limit = 10_000
    if stage == "explore":
        config.data.tuning = True
        config.study.seeds = 3
        config.study.methods = ",".join([*_PUBLISHED, *_candidates()])
    else:
        config.seed = 10
        config.study.methods = ",".join(_CONFIRMED)
    return config
