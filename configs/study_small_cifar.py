"""A study of nine methods on a slice of CIFAR-10, sized for a CPU.

    python main.py compare --config=configs/study_small_cifar.py

An 8-layer ResNet trains on 2,000 images until it overfits. GBGM and its relatives mask half of the
images, which is their default. `no_crop_flip` is a check on the study itself, which must find it
worse. This recipe is ours, and has no figure in the papers.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("cifar10_resnet:8")
    config.data.train_limit = 2000
    config.mask.prob = 0.5
    config.train.epochs = 60
    config.train.batch_size = config.train.rate_batch_size = 32
    config.train.eval_every_epochs = 0
    config.train.checkpoint_every = 2000
    config.study.methods = (
        "none,gbgm,gbgm_radius,gbgm_stochastic,random_blocks,cutout,"
        "maskanynet,maskanynet_control,no_crop_flip"
    )
    return config
