"""GBGM's Tables II to VII as studies, with the paper's figures beside ours.

    python main.py compare --config=configs/study_gbgm.py:2,DEPTH   # 20, 32, 44, 56, 110 or 1202
    python main.py compare --config=configs/study_gbgm.py:3
    python main.py compare --config=configs/study_gbgm.py:4
    python main.py compare --config=configs/study_gbgm.py:5,NETWORK --config.data.source=DIR
    python main.py compare --config=configs/study_gbgm.py:6 --config.data.source=DIR
    python main.py compare --config=configs/study_gbgm.py:7 --config.data.source=DIR

NETWORK is efficientnet_b0 or swin. The paper gives no spread. Its Table V has the same figure for
AutoAugment and GridMask on EfficientNet-B0, and its Table VII the same ten for Random Erasing and
AutoAugment.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config
from gbgm_jax.errors import require_choice

RATIOS = ("none", "gbgm", "gbgm_20", "random_blocks")
TABLE_2 = {
    "20": (92.86, 92.99, 92.80, 91.62),
    "32": (92.63, 93.94, 93.91, 92.46),
    "44": (93.10, 94.68, 93.94, 91.29),
    "56": (93.62, 94.44, 93.68, 92.31),
    "110": (93.57, 94.67, 94.54, 93.59),
    "1202": (93.82, 94.85, 94.79, 92.00),
}
RIVALS = ("none", "random_erasing", "autoaugment", "gridmask", "hide_and_seek", "gbgm")
TABLE_3 = (93.10, 92.65, 91.52, 92.68, 94.35, 94.68)
TABLE_4 = (94.79, 87.00, 92.95, 85.61, 85.71, 94.95)
TABLE_5 = {
    "efficientnet_b0": (74.31, 74.58, 73.34, 73.34, 74.27, 74.68),
    "swin": (80.31, 80.33, 80.33, 80.36, 80.35, 80.78),
}
# For each table and network: the recipe, the methods and the paper's figures.
STUDIES: dict[str, dict[str, tuple[str, tuple[str, ...], tuple[float, ...]]]] = {
    "2": {depth: (f"cifar10_resnet:{depth}", RATIOS, row) for depth, row in TABLE_2.items()},
    "3": {"44": ("cifar10_resnet:44", RIVALS, TABLE_3)},
    "4": {"efficientnet_l2": ("cifar100_efficientnet_l2", RIVALS, TABLE_4)},
    "5": {network: (f"imagenet_{network}", RIVALS, row) for network, row in TABLE_5.items()},
    "6": {"mae": ("imagenet100_mae", ("random", "gbgm", "gbgm_hidden"), (8.22, 8.26))},
    "7": {"adcd": ("doctamper_adcd", RIVALS, (90.30, 90.71, 90.71, 90.58, 90.41, 91.36))},
}


def get_config(table: str = "3", network: str = "") -> ConfigDict:
    require_choice("table", table, STUDIES)
    network = network or next(iter(STUDIES[table]))
    require_choice("network", network, STUDIES[table])
    recipe, methods, figures = STUDIES[table][network]
    config = load_config(recipe)
    config.study.methods = ",".join(methods)
    config.study.custom = {"gbgm_20": {"mask.name": "gbgm", "mask.prob": 1, "mask.gbgm.ratio": 0.2}}
    config.study.paper = {
        name: f"{score:.2f}" for name, score in zip(methods, figures, strict=False)
    }
    return config
