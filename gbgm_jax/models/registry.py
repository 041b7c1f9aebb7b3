"""Models by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gbgm_jax.errors import require_choice, require_positive
from gbgm_jax.models.backbone import Backbone
from gbgm_jax.models.cifar_resnet import CifarResNet
from gbgm_jax.models.classifier import Classifier

BACKBONES: dict[str, Callable[..., Backbone]] = {
    **{f"cifar_resnet{n}": partial(CifarResNet, n) for n in (8, 20, 32, 44, 56, 110, 1202)},
}


def create(
    name: str, num_classes: int = 1000, *, dropout: float = 0.0, **options: Any
) -> Classifier:
    require_choice("model", name, BACKBONES)
    require_positive("num_classes", num_classes)
    return Classifier(BACKBONES[name](**options), num_classes, dropout)
