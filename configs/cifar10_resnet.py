"""GBGM's Table II: a CIFAR ResNet on CIFAR-10, with 10% of its 4 px blocks masked.

    python main.py --config=configs/cifar10_resnet.py        # ResNet-20
    python main.py --config=configs/cifar10_resnet.py:44     # or 32, 56, 110, 1202

The paper reports 92.99% top-1 for ResNet-20 (92.86% without the mask), and 94.68% for ResNet-44
(93.10%).

From the paper: 200 epochs, batch 128, SGD, cosine decay, crops and flips. Our choices: rate 0.1,
momentum 0.9, weight decay 5e-4, reflect padding, and one epoch of warm-up, which the two deepest
networks need.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config(depth: str = "20") -> ConfigDict:
    config = base_config()
    config.data.source = "tfds:cifar10"
    config.data.image_size = 32
    config.data.mean = (0.4914, 0.4822, 0.4465)
    config.data.std = (0.2470, 0.2435, 0.2616)
    config.model.name = f"cifar_resnet{depth}"
    config.mask.name = "gbgm"
    config.mask.prob = 1.0
    config.train.epochs = 200
    config.train.rate_batch_size = config.train.batch_size
    config.train.warmup_epochs = 1
    return config
