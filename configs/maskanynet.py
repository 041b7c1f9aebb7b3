"""MaskAnyNet's Tables 2 and 3: a wrapped network, trained from scratch.

    python main.py --config=configs/maskanynet.py:NETWORK,DATA

NETWORK is resnet34, efficientnetv2, vit or swin. DATA is cifar10, cifar100, tiny_imagenet or
imagenet; the last two also need --config.data.source=DIR. For the plain baseline, add
--config.model.maskanynet.enabled=false and another --workdir.

For ResNet-34 the paper reports gains in top-1 of 1.56, 1.78, 2.08 and 1.45 points on the four sets.

From the paper: 300 epochs on CIFAR, 200 on ImageNet, and each network's "usual" recipe. All else is
our choice: 200 epochs on Tiny-ImageNet; stride-1 stems and small patches at 32 and 64 px; SGD for
the CNNs. The transformers get AdamW, RandAugment, Mixup or CutMix, label smoothing and stochastic
depth, as in DeiT's and Swin's recipes. Their Random Erasing is left out, because masks are what is
being compared. A third argument, 224, resizes small images for the standard networks.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config
from gbgm_jax.errors import require_choice

# The source, the image size and the epochs.
DATA = {
    "cifar10": ("tfds:cifar10", 32, 300),
    "cifar100": ("tfds:cifar100", 32, 300),
    "tiny_imagenet": ("", 64, 200),
    "imagenet": ("tfds:imagenet2012", 224, 200),
}
# The models for 32, 64 and 224 px.
NETWORKS = {
    "resnet34": ("resnet34_lowres", "resnet34_lowres", "resnet34"),
    "efficientnetv2": ("efficientnetv2_s_lowres", "efficientnetv2_s_lowres", "efficientnetv2_s"),
    "vit": ("vit_small_patch4_32", "vit_small_patch8_64", "vit_base_patch16_224"),
    "swin": (*["swin_tiny_patch2_window4_32"] * 2, "swin_tiny_patch4_window7_224"),
}


def get_config(network: str = "resnet34", data: str = "cifar10", resize: str = "") -> ConfigDict:
    require_choice("network", network, NETWORKS)
    require_choice("data set", data, DATA)
    require_choice("input size", resize, ("", "224"))
    config = base_config()
    config.data.source, size, config.train.epochs = DATA[data]
    config.data.image_size = size
    config.model.input_size = int(resize or size)
    config.model.name = NETWORKS[network][(32, 64, 224).index(config.model.input_size)]
    config.model.maskanynet.enabled = True
    config.mask.name = "none"
    config.augment.padding = size // 8
    config.train.warmup_epochs = 5
    if data == "imagenet":
        config.data.crop_fraction = 0.875
        config.augment.crop = "resized"
        config.train.batch_size = 256
        config.train.weight_decay = 1e-4
        config.train.checkpoint_every = 2000
    if network in ("vit", "swin"):
        config.augment.policy = "randaugment"
        config.mix.name = "mixup_or_cutmix"
        config.model.drop_path = 0.1
        config.train.optimizer = "adamw"
        config.train.learning_rate = 5e-4
        config.train.weight_decay = 0.05
        config.train.clip_norm = 1.0
        config.train.label_smoothing = 0.1
    config.train.rate_batch_size = config.train.batch_size
    return config
