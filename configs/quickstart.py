"""A first run: an 8-layer ResNet with GBGM on the bundled Fashion-MNIST sample.

    python main.py --config=configs/quickstart.py
    python main.py --config=configs/quickstart.py:segmentation    # or reconstruction

It needs no download, and takes about a minute on two CPU cores. The other tasks take a few: a
narrow DeepLabV3+ on scenes made of the sample's items, and a small MAE.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config, override
from gbgm_jax.errors import require_choice

_ADAMW = {"train.optimizer": "adamw", "train.weight_decay": 0.05, "train.label_smoothing": 0}
TASKS: dict[str, dict[str, object]] = {
    "classification": {},
    "segmentation": {
        **_ADAMW,
        "data.image_size": 64,
        "segmentation.eval_size": 64,
        "segmentation.decoder_width": 32,
        "train.epochs": 6,
        "train.batch_size": 16,
        "train.learning_rate": 1e-2,
    },
    "reconstruction": {
        **_ADAMW,
        "model.name": "vit_tiny_patch4_32",
        "reconstruction.decoder_width": 64,
        "reconstruction.decoder_depth": 2,
        "reconstruction.decoder_heads": 2,
        "train.betas": (0.9, 0.95),
        "train.epochs": 2,
        "train.learning_rate": 1e-3,
    },
}


def get_config(task: str = "classification") -> ConfigDict:
    require_choice("task", task, TASKS)
    config = base_config()
    config.task = task
    config.data.image_size = 28
    config.data.mean = (0.286,) * 3
    config.data.std = (0.353,) * 3
    config.augment.crop = "none"  # The items are centred, and the run is too short to overfit.
    config.model.name = "cifar_resnet8"
    config.train.epochs = 9
    config.train.batch_size = 32
    config.train.learning_rate = 0.1
    config.train.nesterov = True
    config.train.warmup_epochs = 0.5
    config.train.label_smoothing = 0.1
    return override(config, TASKS[task])
