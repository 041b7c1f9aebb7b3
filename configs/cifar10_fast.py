"""All of CIFAR-10 in minutes: a wide, shallow network, trained with Muon for 8 epochs.

    python main.py --config=configs/cifar10_fast.py --config.data.source=DIR
    python main.py --config=configs/cifar10_fast.py:half --config.data.source=DIR
    python main.py --config=configs/cifar10_fast.py:long --config.data.source=DIR

On lossless CIFAR-10 the first command reached 93.27% top-1, on one view of each test image, in 29
minutes on two cores of a shared AMD EPYC. `half` has half the width and takes a third of the time.
`long` trains for 40 epochs, and has no measured score. `half,long` combines them.

The recipe follows Keller Jordan's airbench (arXiv 2404.00498) in its Muon version. Ours has a batch
of 256 in place of 2,000, so that it fits in a few gigabytes, and its rates are scaled to match.
It does not mask; add `--config.mask.name=gbgm` or `--config.model.maskanynet.enabled=true`.
"""

from ml_collections import ConfigDict

from gbgm_jax.config import base_config
from gbgm_jax.errors import require_choice

VERSIONS = ("half", "long")


def get_config(*versions: str) -> ConfigDict:
    for version in versions:
        require_choice("version", version, VERSIONS)
    config = base_config()
    config.data.source = "tfds:cifar10"
    config.data.image_size = 32
    config.data.mean = (0.4914, 0.4822, 0.4465)
    config.data.std = (0.2470, 0.2435, 0.2616)
    config.augment.padding = 2
    config.augment.alternate_flips = True
    config.mask.name = "none"
    config.model.name = "airbench_half" if "half" in versions else "airbench"

    train = config.train
    train.epochs = 40 if "long" in versions else 8
    train.batch_size = 256
    train.label_smoothing = 0.2
    train.schedule = "polynomial"
    train.power = 1.0
    train.optimizer = "muon"
    train.learning_rate = 0.09
    train.muon.momentum = 0.6
    train.muon.iterations = 3
    train.muon.max_norm = 1.0
    train.muon.bias_rate = 150
    train.head_rate = 0.05
    train.momentum = 0.85
    train.nesterov = True
    train.weight_decay = 0.15
    train.eval_every_epochs = 0
    return config
