"""GBGM's Table VII: ADCD-Net with GBGM on DocTamper.

    python main.py --config=configs/doctamper_adcd.py --config.data.source=DocTamperV1

The paper reports a mean F1 of 91.36, against 90.30 without a mask.

ADCD-Net's own recipe: AdamW at 3e-4, and 100,000 updates on 40 crops of 256 px, each flipped,
turned, perhaps distorted, and then saved 1 to 3 times at qualities of 75 to 100. docs/tampering.md
lists where ours still differs.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.task = "tampering"
    config.data.source = ""
    config.data.image_size = 256
    config.augment.crop = "scaled"
    config.augment.scale = (0.5, 1.5)
    config.mask.prob = 1.0
    config.model.name = "restormer"
    config.model.remat = True
    config.model.norm_momentum = 0.01
    config.tampering.turns = True
    config.tampering.distortion = 0.5
    config.tampering.eval_passes = 2
    config.train.steps = 100_000
    config.train.batch_size = config.train.rate_batch_size = 40
    config.train.rate_power = 0.5
    config.train.optimizer = "adamw"
    config.train.learning_rate = 3e-4
    config.train.weight_decay = 1e-4
    config.train.label_smoothing = 0.1
    config.train.eval_every_epochs = 5
    config.train.checkpoint_every = 2000
    return config
