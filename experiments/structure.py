"""The search for a structure-aware method that beats today's baselines. See docs/results.md.

    python main.py compare --config=experiments/structure.py:STAGE --config.data.source=DIR

The fast network at a quarter of its width trains for 120 epochs on 1,000 images of 20 of
CIFAR-100's classes, which takes about four minutes on one core.

- `establish` and `explore` score on other images of the training split, and can share a --workdir.
  The first asks whether a gain can be seen at all, and the second tries the candidates.
- `confirm` scores on the test images, under fresh seeds.
- `flowers` does the same with 256 of the flower photos, at the same 32 px.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice

_MIXES = ("texture_labels", "texture_paste", "kept_from_policy")
_MASKS = ("gentle_cutout", "shifted_sampling")
_BEST = "kept_from_policy"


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
    methods = {
        "establish": ["cutmix"],
        "explore": ["cutout", "cutmix", "trivialaugment", *_candidates()],
        "confirm": ["trivialaugment", "gbgm", "maskanynet", _BEST],
        "flowers": ["trivialaugment", _BEST],
    }
    require_choice("stage", stage, methods)
    config = load_config("cifar100_fast")
    config.model.name = "airbench_quarter"
    config.train.epochs = 120
    config.train.checkpoint_every = 10_000
    config.data.train_limit = 256 if stage == "flowers" else 1000
    if stage != "flowers":
        config.data.class_limit = 20
    if stage in ("establish", "explore"):
        config.data.tuning = True
        config.study.seeds = 3 if stage == "establish" else 1
    else:
        config.seed = 10
    config.study.custom = _candidates() if stage != "establish" else None
    config.study.methods = ",".join(["none", *methods[stage]])
    return config
