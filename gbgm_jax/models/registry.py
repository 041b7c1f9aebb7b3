"""Models by name. Where timm has the same network, the name is timm's."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gbgm_jax.errors import require_choice, require_positive
from gbgm_jax.models.backbone import Backbone
from gbgm_jax.models.cifar_resnet import CifarResNet
from gbgm_jax.models.classifier import Classifier
from gbgm_jax.models.efficientnet import V2_S, EfficientNet
from gbgm_jax.models.maskanynet import DecisionFusion, MaskAnyNet, TwoBranchClassifier
from gbgm_jax.models.resnet import ResNet
from gbgm_jax.models.swin import Swin
from gbgm_jax.models.vit import ViT

_EFFICIENTNETS = {
    "efficientnet_b0": partial(EfficientNet),
    "efficientnet_l2": partial(EfficientNet, width=4.3, depth=5.3),
    "efficientnetv2_s": partial(EfficientNet, V2_S, stem_channels=24),
}

BACKBONES: dict[str, Callable[..., Backbone]] = {
    **{f"cifar_resnet{n}": partial(CifarResNet, n) for n in (8, 20, 32, 44, 56, 110, 1202)},
    "resnet18": partial(ResNet, (2, 2, 2, 2)),
    "resnet34": partial(ResNet, (3, 4, 6, 3)),
    "resnet50": partial(ResNet, (3, 4, 6, 3), bottleneck=True),
    "resnet101": partial(ResNet, (3, 4, 23, 3), bottleneck=True),
    **_EFFICIENTNETS,
    **{f"tf_{name}": partial(make, tensorflow=True) for name, make in _EFFICIENTNETS.items()},
    "vit_tiny_patch16_224": partial(ViT, 16, 192, 3),
    "vit_small_patch16_224": partial(ViT, 16, 384, 6),
    "vit_base_patch16_224": partial(ViT, 16, 768, 12),
    "swin_tiny_patch4_window7_224": Swin,
    # For 32 and 64 px images.
    "vit_tiny_patch4_32": partial(ViT, 4, 192, 3, image_size=32),
    "vit_small_patch4_32": partial(ViT, 4, 384, 6, image_size=32),
    "vit_small_patch8_64": partial(ViT, 8, 384, 6, image_size=64),
    "swin_tiny_patch2_window4_32": partial(Swin, 2, 4, image_size=32),
}
BACKBONES |= {
    f"{name}_lowres": partial(BACKBONES[name], low_resolution=True)
    for name in ("resnet18", "resnet34", "efficientnet_b0", "efficientnetv2_s")
}

# How timm builds the small transformers, for which it has no names.
TIMM_VARIANTS: dict[str, tuple[str, dict[str, int]]] = {
    "vit_tiny_patch4_32": ("vit_tiny_patch16_224", {"patch_size": 4}),
    "vit_small_patch4_32": ("vit_small_patch16_224", {"patch_size": 4}),
    "vit_small_patch8_64": ("vit_small_patch16_224", {"patch_size": 8}),
    "swin_tiny_patch2_window4_32": (
        "swin_tiny_patch4_window7_224",
        {"patch_size": 2, "window_size": 4},
    ),
}


FUSIONS = ("features", "image", "decision")


def create(
    name: str,
    num_classes: int = 1000,
    *,
    dropout: float = 0.0,
    maskanynet: bool = False,
    fusion: str = "features",
    cut: int = 1,
    ffa_depth: int = 3,
    **options: Any,
) -> Classifier:
    """A classifier without weights. `options` go to the backbone, such as `drop_path`.

    With `maskanynet`, the two branches meet at the `image`, at the `features` after `cut` stages,
    or at the `decision`.
    """
    require_choice("model", name, BACKBONES)
    require_positive("num_classes", num_classes)
    backbone = BACKBONES[name](**options)
    if not maskanynet:
        return Classifier(backbone, num_classes, dropout)
    require_choice("fusion", fusion, FUSIONS)
    if fusion == "decision":
        return DecisionFusion(backbone, num_classes, dropout)
    shared = {key: getattr(backbone, key) for key in ("image_size", "remat", "frozen_stages")}
    wrapped = MaskAnyNet(backbone, 0 if fusion == "image" else cut, ffa_depth, **shared)
    return TwoBranchClassifier(wrapped, num_classes, dropout)
