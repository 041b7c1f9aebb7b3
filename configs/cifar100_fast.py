"""All of CIFAR-100 in minutes, with the recipe and the arguments of `cifar10_fast.py`.

python main.py --config=configs/cifar100_fast.py --config.data.source=DIR
python main.py --config=configs/cifar100_fast.py:half --config.data.source=DIR
"""

from ml_collections import ConfigDict

from gbgm_jax.config import load_config


def get_config(*versions: str) -> ConfigDict:
    config = load_config(f"cifar10_fast:{','.join(versions)}")
    config.data.source = "tfds:cifar100"
    config.data.mean = (0.5071, 0.4865, 0.4409)
    config.data.std = (0.2673, 0.2564, 0.2762)
    return config
