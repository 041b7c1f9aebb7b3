"""A first run: an 8-layer ResNet with GBGM on the bundled Fashion-MNIST sample.

    python main.py --config=configs/quickstart.py

It needs no download, and takes about a minute on two CPU cores.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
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
    return config
