"""GBGM's Table VI: pretrains an MAE (ViT-B) on 100 ImageNet classes, with GBGM-guided masks.

    python main.py --config=configs/imagenet100_mae.py --config.data.source=DIR

`data.split_seed` chooses the classes, unless `data.class_list` names a file of them. The paper
reports a PSNR of 8.26 dB (8.22 with random masks). A constant colour does better than either, so
read the result beside `psnr_floor`.

From the paper: ViT-B at 224 px, and blocks of 32 and 16 px. From MAE's paper: AdamW, 1.5e-4 for
each 256 images, 40 epochs of warm-up, Xavier's initialisation, and crops of 20% to 100%. Our
choices: 200 epochs, batch 256, plain pixels as targets, and showing the textured patches.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.task = "reconstruction"
    config.data.source = "tfds:imagenet2012"
    config.data.class_limit = 100
    config.data.interpolation = "bicubic"
    config.augment.crop = "resized"
    config.augment.scale = (0.2, 1.0)
    config.mask.name = "gbgm"
    config.mask.prob = 1.0
    config.model.name = "vit_base_patch16_224"
    config.model.options = {"xavier": True}
    config.train.epochs = 200
    config.train.batch_size = config.train.rate_batch_size = 256
    config.train.optimizer = "adamw"
    config.train.betas = (0.9, 0.95)
    config.train.learning_rate = 1.5e-4
    config.train.weight_decay = 0.05
    config.train.warmup_epochs = 40
    config.train.eval_every_epochs = 10
    config.train.checkpoint_every = 2000
    return config
