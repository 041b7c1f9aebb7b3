"""Makes each task's network from the name of its backbone.

`NETWORKS[task](name, num_classes, **options)` makes the network that a task's weights fill.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import flax.linen as nn

from gbgm_jax.errors import InputError, require, require_choice, require_positive
from gbgm_jax.models.backbone import Backbone
from gbgm_jax.models.backbones import BACKBONES
from gbgm_jax.models.backbones.own import ModelFunction, OwnModel
from gbgm_jax.models.backbones.restormer import Restormer
from gbgm_jax.models.backbones.vit import ViT
from gbgm_jax.models.heads.adcd import ADCDNet
from gbgm_jax.models.heads.classifier import Classifier
from gbgm_jax.models.heads.detectors import DETECTORS, Detector, RTDetr, Yolo12
from gbgm_jax.models.heads.mae import MAE
from gbgm_jax.models.heads.segmenter import DECODERS, Segmenter
from gbgm_jax.models.maskanynet import DecisionFusion, MaskAnyNet
from gbgm_jax.models.network import Network

FUSIONS = ("features", "image", "decision")


def register(model: ModelFunction, name: str = "") -> str:
    """Adds a model of your own to `BACKBONES`, for this process.

    Args:
        model: `model(classes)` gives a Linen module whose `__call__(images, train)` returns logits.
            For MaskAnyNet it gives two such modules, a stem and the rest.
        name: As `module:function`; by default the function's own.

    Returns:
        The name, for `model.name` or `create`.
    """
    require(
        callable(model) and not isinstance(model, nn.Module),
        "model must be a function from the number of classes to a module, such as its class",
    )
    inner = getattr(model, "func", model)
    name = name or f"{inner.__module__}:{getattr(inner, '__name__', type(inner).__name__)}"
    BACKBONES[name] = partial(OwnModel.of, model)
    return name


def is_users_model(name: str) -> bool:
    """Whether `register` has put a model under this `name`."""
    return getattr(BACKBONES.get(name), "func", None) == OwnModel.of


def create_backbone(
    name: str,
    *,
    maskanynet: bool = False,
    fusion: str = "features",
    cut: int = 1,
    ffa_depth: int = 3,
    **options: Any,
) -> Backbone:
    """Makes a backbone, without weights.

    Args:
        name: A key of `BACKBONES`.
        maskanynet: Whether to wrap it in `MaskAnyNet`. The next three apply only then.
        fusion: Where the branches meet: at the `features` after `cut` stages, or at the `image`.
        cut: How many stages each branch has, from 0 to all of them.
        ffa_depth: The number of residual blocks after the fusion; 0 or more.
        **options: The attributes of `Backbone`, such as `drop_path`, and the family's own.

    Returns:
        The backbone, as a Linen module.
    """
    require_choice("model", name, BACKBONES)
    try:
        backbone = BACKBONES[name](**options)
    except TypeError as error:
        raise InputError(f"the model {name} does not take these options: {error}") from error
    if not maskanynet:
        return backbone
    require(
        not backbone.is_users or fusion != "features" or cut < len(backbone.stages()),
        "MaskAnyNet needs your model as two modules, a stem and the rest, with a cut of 1; "
        "or set model.maskanynet.fusion=image",
    )
    require_choice("fusion", fusion, FUSIONS)
    require(fusion != "decision", "only a classifier's branches can be fused at the decision")
    return MaskAnyNet(backbone, 0 if fusion == "image" else cut, ffa_depth)


def create(
    name: str, num_classes: int = 1000, *, dropout: float = 0.0, **options: Any
) -> Classifier:
    """Makes a classifier, without weights.

    Args:
        name: The backbone, as a key of `BACKBONES`.
        num_classes: The number of logits; above 0.
        dropout: The rate of dropout before the head, from 0 to 1.
        **options: As for `create_backbone`. With `maskanynet`, the `fusion` can also be
            `decision`, which averages the logits of two whole classifiers.

    Returns:
        The classifier, as a Linen module.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from gbgm_jax import models
        >>> model = models.create("cifar_resnet8", num_classes=10, maskanynet=True)
        >>> images = jnp.zeros((1, 32, 32, 3))
        >>> variables = model.init(jax.random.key(0), images)
        >>> model.apply(variables, images).shape
        (1, 10)
    """
    require_positive("num_classes", num_classes)
    if is_users_model(name):
        require(not dropout, "model.dropout goes before our head; put it into your own model")
        options["classes"] = num_classes
    if options.get("maskanynet") and options.get("fusion") == "decision":
        del options["maskanynet"]
        return DecisionFusion(create_backbone(name, **options), num_classes, dropout)
    return Classifier(create_backbone(name, **options), num_classes, dropout)


def create_segmenter(
    name: str,
    num_classes: int,
    *,
    decoder: str = "deeplab",
    decoder_width: int = 256,
    output_stride: int = 16,
    auxiliary: bool = False,
    dropout: float = 0.0,
    **options: Any,
) -> Segmenter:
    """Makes a network for semantic segmentation, without weights.

    Args:
        name: The backbone, as a key of `BACKBONES`.
        num_classes: The number of logits for each pixel; above 0.
        decoder: `deeplab` for DeepLabV3+, or `segformer`.
        decoder_width: The decoder's channels; above 0.
        output_stride: 8, 16 or 32. Under `deeplab`, a ResNet or an EfficientNet dilates its stages
            past this stride. Other decoders and families keep their strides.
        auxiliary: Add a second head, which only training reads.
        dropout: The rate at which channels are dropped before the head, from 0 to 1.
        **options: As for `create_backbone`.

    Returns:
        The segmenter, as a Linen module.
    """
    require_positive("num_classes", num_classes)
    require_choice("decoder", decoder, DECODERS)
    require_positive("decoder_width", decoder_width)
    require(output_stride in (8, 16, 32), f"output_stride must be 8, 16 or 32, not {output_stride}")
    if decoder == "deeplab" and hasattr(create_backbone(name), "output_stride"):
        options["output_stride"] = output_stride
    backbone = create_backbone(name, **options)
    return Segmenter(backbone, num_classes, decoder, decoder_width, dropout, auxiliary)


def create_detector(
    name: str,
    num_classes: int,
    *,
    detector: str = "yolo12",
    frozen_norm: bool = False,
    queries: int = 300,
    decoder_depth: int = 6,
    fusion_width: int = 256,
    **options: Any,
) -> Detector:
    """Makes an object detector, without weights.

    Args:
        name: The backbone, as a key of `BACKBONES`. Its last three strides must double.
        num_classes: The number of kinds of object; above 0.
        detector: `yolo12` or `rtdetr`.
        frozen_norm: Keep the statistics of the backbone's BatchNorm layers fixed in training.
        queries: The most boxes that RT-DETR can find in an image; above 0.
        decoder_depth: The number of layers in RT-DETR's decoder; above 0.
        fusion_width: The channels of the convolutional blocks in RT-DETR's encoder; above 0.
        **options: As for `create_backbone`.

    Returns:
        The detector, as a Linen module.
    """
    require_positive("num_classes", num_classes)
    require_choice("detector", detector, DETECTORS)
    backbone = create_backbone(name, **options)
    strides = sorted({stage.stride for stage in backbone.stages()})
    require(
        strides[-3:] == [strides[-1] // 4, strides[-1] // 2, strides[-1]],
        f"a detector needs a backbone with three strides that double, and {name} has {strides}",
    )
    if detector == "yolo12":
        return Yolo12(backbone, num_classes, frozen_norm)
    require_positive("each of RT-DETR's sizes", min(queries, decoder_depth, fusion_width))
    return RTDetr(backbone, num_classes, frozen_norm, queries, decoder_depth, fusion_width)


def create_adcd(name: str = "restormer", *, dct_width: int = 256, **options: Any) -> ADCDNet:
    """Makes ADCD-Net, which finds tampered pixels in documents, without weights.

    Args:
        name: The encoder, as the key of a Restormer in `BACKBONES`.
        dct_width: The channels of the DCT branch, a multiple of 4. With 0 there is no such branch.
        **options: As for `create_backbone`.

    Returns:
        The network, as a Linen module.
    """
    backbone = create_backbone(name, **options)
    require(isinstance(backbone.plain(), Restormer), f"ADCD-Net needs a Restormer, not {name}")
    usable = dct_width >= 0 and dct_width % 4 == 0
    require(usable, f"dct_width must be a multiple of 4, not {dct_width}")
    return ADCDNet(backbone, dct_width)


def create_mae(
    name: str,
    *,
    decoder_width: int = 512,
    decoder_depth: int = 8,
    decoder_heads: int = 16,
    normalised_targets: bool = False,
    **options: Any,
) -> MAE:
    """Makes a masked autoencoder, without weights.

    Args:
        name: The encoder, as the key of a ViT in `BACKBONES`.
        decoder_width: The decoder's channels: a multiple of 4 and of `decoder_heads`.
        decoder_depth: The number of blocks in the decoder; above 0.
        decoder_heads: The number of attention heads in each of those; above 0.
        normalised_targets: Predict each patch after it is standardised by its own mean and
            deviation.
        **options: As for `create_backbone`, but without `maskanynet`. The `image_size` must be a
            multiple of the patches' side.

    Returns:
        The autoencoder, as a Linen module.
    """
    require(not options.get("maskanynet"), "MaskAnyNet would show an MAE the pixels to predict")
    require(isinstance(create_backbone(name), ViT), f"an MAE's encoder must be a ViT, not {name}")
    require(
        min(decoder_width, decoder_depth, decoder_heads) > 0
        and decoder_width % math.lcm(4, decoder_heads) == 0,
        "the decoder's sizes must be positive, and its width a multiple of 4 and of its heads",
    )
    vit = cast(ViT, create_backbone(name, fixed_positions=True, **options))
    require(
        vit.image_size % vit.patch == 0,
        f"an MAE's image size ({vit.image_size}) must be a multiple of its patches' ({vit.patch})",
    )
    return MAE(vit, decoder_width, decoder_depth, decoder_heads, normalised_targets)


NETWORKS: dict[str, Callable[..., Network]] = {
    "classification": create,
    "multilabel": create,
    "probe": create,
    "reconstruction": lambda name, num_classes, **options: create_mae(name, **options),
    "segmentation": create_segmenter,
    "detection": create_detector,
    "tampering": lambda name, num_classes, **options: create_adcd(name, **options),
}
