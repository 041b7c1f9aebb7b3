"""GBGM's Table IV: EfficientNet-L2 with SAM on CIFAR-100, masked at 32 px and resized to 224.

    python main.py --config=configs/cifar100_efficientnet_l2.py

The paper reports 94.95% top-1 (94.79% without the mask). Its 480 million parameters need about 10
GiB on a GPU.

From the paper: 30 epochs, SAM, cosine decay, weight decay 1e-5, crops and flips. Our choices: Noisy
Student weights, which that score implies; rho 0.1; SGD at 0.004 with momentum; batch 64, as four
micro-batches with rematerialisation.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.source = "tfds:cifar100"
    config.data.image_size = 32
    config.data.crop_fraction = 1.0
    config.mask.name = "gbgm"
    config.mask.prob = 1.0
    config.mask.cutout.size = 8
    config.model.name = "tf_efficientnet_l2"
    config.model.pretrained = "timm/tf_efficientnet_l2.ns_jft_in1k_475"
    config.model.input_size = 224
    config.model.remat = True
    config.train.epochs = 30
    config.train.batch_size = config.train.rate_batch_size = 64
    config.train.accumulate = 4
    config.train.learning_rate = 0.004
    config.train.weight_decay = 1e-5
    config.train.sam_rho = 0.1
    config.train.checkpoint_every = 1000
    return config
