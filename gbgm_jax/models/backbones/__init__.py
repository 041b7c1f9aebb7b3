"""One file for each family of backbones, and their sizes by name.

`BACKBONES[name](**options)` makes a backbone. Where timm has the same network, the name is timm's.
`TIMM_VARIANTS` says how timm builds the small transformers, for which it has no names.
"""

from collections.abc import Callable
from functools import partial

from gbgm_jax.models.backbone import Backbone
from gbgm_jax.models.backbones.airbench import Airbench
from gbgm_jax.models.backbones.cifar_resnet import CifarResNet
from gbgm_jax.models.backbones.convnext import ConvNeXt
from gbgm_jax.models.backbones.efficientnet import V2_S, EfficientNet
from gbgm_jax.models.backbones.mit import MixTransformer
from gbgm_jax.models.backbones.resnet import ResNet
from gbgm_jax.models.backbones.restormer import Restormer
from gbgm_jax.models.backbones.swin import Swin
from gbgm_jax.models.backbones.vit import ViT
from gbgm_jax.models.backbones.wide_resnet import WideResNet
from gbgm_jax.models.backbones.yolo import Yolo12Backbone

_EFFICIENTNETS = {
    "efficientnet_b0": partial(EfficientNet),
    "efficientnet_l2": partial(EfficientNet, width=4.3, depth=5.3),
    "efficientnetv2_s": partial(EfficientNet, V2_S, stem_channels=24),
}

# A family by itself takes its size as options, as for a checkpoint whose size has no name below.
FAMILIES: dict[str, Callable[..., Backbone]] = {
    "resnet": partial(ResNet, counts=(2, 2, 2, 2)),
    "efficientnet": EfficientNet,
    "convnext": ConvNeXt,
    "vit": partial(ViT, patch=16, width=192, heads=3),
    "swin": Swin,
    "mit": partial(MixTransformer, widths=(32, 64, 160, 256), counts=(2, 2, 2, 2)),
}

BACKBONES: dict[str, Callable[..., Backbone]] = {
    **{f"cifar_resnet{n}": partial(CifarResNet, n) for n in (8, 20, 32, 44, 56, 110, 1202)},
    "resnet18": partial(ResNet, (2, 2, 2, 2)),
    "resnet34": partial(ResNet, (3, 4, 6, 3)),
    "resnet50": partial(ResNet, (3, 4, 6, 3), bottleneck=True),
    "resnet101": partial(ResNet, (3, 4, 23, 3), bottleneck=True),
    "resnet18d": partial(ResNet, (2, 2, 2, 2), deep=True),
    "resnet18vd": partial(ResNet, (2, 2, 2, 2), deep=True, project_first=True),
    "resnet50d": partial(ResNet, (3, 4, 6, 3), bottleneck=True, deep=True),
    **_EFFICIENTNETS,
    **{f"tf_{name}": partial(make, tensorflow=True) for name, make in _EFFICIENTNETS.items()},
    "vit_tiny_patch16_224": partial(ViT, 16, 192, 3),
    "vit_small_patch16_224": partial(ViT, 16, 384, 6),
    "vit_base_patch16_224": partial(ViT, 16, 768, 12),
    "vit_small_patch14_dinov2": partial(ViT, 14, 384, 6, layer_scale=True),
    "vit_base_patch14_dinov2": partial(ViT, 14, 768, 12, layer_scale=True),
    "convnext_atto": partial(ConvNeXt, (2, 2, 6, 2), (40, 80, 160, 320), conv_mlp=True),
    "convnext_tiny": ConvNeXt,
    "swin_tiny_patch4_window7_224": Swin,
    "mit_b0": partial(MixTransformer, (32, 64, 160, 256), (2, 2, 2, 2)),
    "mit_b4": partial(MixTransformer, (64, 128, 320, 512), (3, 8, 27, 3)),
    "yolo12n": Yolo12Backbone,
    "restormer": Restormer,
    "restormer_small": partial(Restormer, 8, (1, 1, 1, 1)),
    # For 32 and 64 px images.
    "wrn_28_10": WideResNet,
    "airbench": Airbench,
    "airbench_half": partial(Airbench, (32, 128, 128)),
    "airbench_quarter": partial(Airbench, (16, 64, 64)),
    "vit_tiny_patch4_32": partial(ViT, 4, 192, 3, image_size=32),
    "vit_small_patch4_32": partial(ViT, 4, 384, 6, image_size=32),
    "vit_small_patch8_64": partial(ViT, 8, 384, 6, image_size=64),
    "swin_tiny_patch2_window4_32": partial(Swin, 2, 4, image_size=32),
    **FAMILIES,
}
BACKBONES |= {
    f"{name}_lowres": partial(BACKBONES[name], low_resolution=True)
    for name in ("resnet18", "resnet34", "efficientnet_b0", "efficientnetv2_s")
}

TIMM_VARIANTS: dict[str, tuple[str, dict[str, int]]] = {
    "vit_tiny_patch4_32": ("vit_tiny_patch16_224", {"patch_size": 4}),
    "vit_small_patch4_32": ("vit_small_patch16_224", {"patch_size": 4}),
    "vit_small_patch8_64": ("vit_small_patch16_224", {"patch_size": 8}),
    "swin_tiny_patch2_window4_32": (
        "swin_tiny_patch4_window7_224",
        {"patch_size": 2, "window_size": 4},
    ),
}
