"""A first run: an 8-layer ResNet with GBGM on the bundled Fashion-MNIST sample.

    python main.py --config=configs/quickstart.py
    python main.py --config=configs/quickstart.py:TASK

It needs no download, and takes about a minute on two CPU cores. The other tasks take a few:
`reconstruction` is a small MAE; `segmentation` and `detection` are a narrow DeepLabV3+ and YOLO12-n
on scenes made of the sample's items; and `tampering` is a small ADCD-Net on generated pages.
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
    "detection": {
        **_ADAMW,
        "data.image_size": 64,
        "model.name": "yolo12n",
        "detection.max_boxes": 8,
        "detection.max_detections": 30,
        "train.epochs": 12,
        "train.batch_size": 16,
        "train.learning_rate": 4e-3,
        "train.eval_every_epochs": 3,
    },
    "tampering": {
        **_ADAMW,
        "data.image_size": 64,
        "data.mean": (0.75,) * 3,
        "data.std": (0.2,) * 3,
        "model.name": "restormer_small",
        "tampering.dct_width": 64,
        "tampering.misaligned": 0.1,
        "tampering.passes": (1, 1),
        "tampering.quality": (93, 100),
        "tampering.eval_size": 128,
        "train.epochs": 1,
        "train.batch_size": 8,
        "train.learning_rate": 4e-3,
        "train.warmup_epochs": 0.05,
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
