"""GBGM's Table V: fine-tunes the pretrained Swin-T on ImageNet with two-stage GBGM.

    python main.py --config=configs/imagenet_swin.py --config.data.source=DIR

The paper reports 80.78% top-1 (80.31% without the mask). The weights start at 81.39% under timm's
own crop, so read the result beside the evaluation at step 0.

From the paper: AdamW, warm-up and cosine decay, and the inputs of `imagenet_efficientnet_b0.py`.
Our choices: that config's 30 epochs, batch and weight decay; rate 2e-5; one epoch of warm-up;
stochastic depth 0.1.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("imagenet_efficientnet_b0")
    config.model.name = "swin_tiny_patch4_window7_224"
    config.model.pretrained = "timm/swin_tiny_patch4_window7_224.ms_in1k"
    config.model.drop_path = 0.1
    config.train.learning_rate = 2e-5
    config.train.warmup_epochs = 1
    return config
