"""What the `config.json` of pretrained weights says about them."""

import dataclasses
import os
from typing import Any

from gbgm_jax.data.class_matching import IMAGENET_CLASSES
from gbgm_jax.data.decode.deep_images import EARLY, Scaling
from gbgm_jax.errors import InputError, require
from gbgm_jax.files import read_json, require_known_format
from gbgm_jax.models.weights.hub import locate
from gbgm_jax.preprocessing import Preprocessing
from gbgm_jax.progress import say

CONFIG = "config.json"
EXPORT_FORMAT_VERSION = 2
_IMAGENET_LABELS_FROM = "google/vit-base-patch16-224"
_VIT_SIZES = {192: "tiny", 384: "small", 768: "base"}
_MIT_SIZES = {(32, 2, 2, 2, 2): "mit_b0", (64, 3, 8, 27, 3): "mit_b4"}  # Width and depths.
_RTDETR_SIZES = {("basic", 2, 2, 2, 2): "resnet18vd", ("bottleneck", 3, 4, 6, 3): "resnet50d"}
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


@dataclasses.dataclass(frozen=True)
class Card:
    """What is known about pretrained weights, besides their tensors.

    Attributes:
        name: The backbone, as a key of `BACKBONES`. It is empty if the weights do not say.
        preprocessing: How images were prepared for these weights.
        class_names: The classes in the order of the logits, if they are known.
        num_classes: How many classes the head has, if that is known.
        options: The options of `create_backbone` that rebuild the model.
        run_config: The config of the run that trained them. Only our own exports have one.
        task: The task that they were trained for, as a key of `NETWORKS`.
        decoder: The further options of that task's network.
        scaling: How deep images were brought to 8 bits for these weights.
    """

    name: str = ""
    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    class_names: tuple[str, ...] = ()
    num_classes: int | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    run_config: dict[str, Any] | None = None
    task: str = "classification"
    decoder: dict[str, Any] = dataclasses.field(default_factory=dict)
    scaling: Scaling = dataclasses.field(default_factory=Scaling)


def read_card(source: str | os.PathLike[str]) -> Card:
    """Reads the description of pretrained weights: timm's, transformers' or our own.

    Args:
        source: A Hugging Face id, a folder, or a safetensors file.

    Returns:
        The `Card`. It holds only defaults if there is no `config.json` of a known kind.
    """
    source = os.fspath(source)
    path = locate(source, CONFIG)
    if not path.is_file():
        return Card()
    config = read_json(path)
    try:
        if config.get("model_type") in ("vit", "vit_mae", "segformer", "rt_detr"):
            return _transformers_card(config, read_json(locate(source, "preprocessor_config.json")))
        return _timm_card(config, source) if "architecture" in config else Card()
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"{path} does not describe a supported model ({error!r})") from error


def class_names_of(card: Card, source: str) -> list[str]:
    """The classes of the weights at `source`, which have this `card`; their numbers if unknown.

    timm's cards name none, and 1,000 classes are ImageNet's. Those names are in the card of another
    model on Hugging Face, which is fetched only for weights that come from there.
    """
    count = card.num_classes or 0
    if not card.class_names and count == IMAGENET_CLASSES:
        is_local = os.path.exists(os.path.expanduser(source))
        try:
            labels = read_json(locate(_IMAGENET_LABELS_FROM, CONFIG, cached_only=is_local))
            return [labels["id2label"][str(number)] for number in range(count)]
        except InputError:
            say("the weights name no classes, so those are known by their numbers")
    return list(card.class_names or map(str, range(count)))


def _timm_card(config: dict[str, Any], source: str) -> Card:
    inputs, ours = config["pretrained_cfg"], config.get("gbgm_jax", {})
    require_known_format(source, ours.get("format_version", 0), EXPORT_FORMAT_VERSION)
    preprocessing = Preprocessing(
        inputs["input_size"][-1],
        "squash" if inputs.get("crop_mode") == "squash" else "crop",
        float(inputs["crop_pct"]),
        inputs["interpolation"],
        tuple(inputs["mean"]),
        tuple(inputs["std"]),
    )
    return Card(
        ours.get("name", config["architecture"]),
        preprocessing,
        tuple(config.get("label_names", ())),
        config["num_classes"],
        {"image_size": preprocessing.image_size} | ours.get("options", {}),
        ours.get("config"),
        ours.get("task", "classification"),
        ours.get("decoder", {}),
        Scaling.from_dict(ours["scaling"]) if "scaling" in ours else EARLY if ours else Scaling(),
    )


def _transformers_card(config: dict[str, Any], inputs: dict[str, Any]) -> Card:
    kind = config["model_type"]
    size = config["image_size"] if kind.startswith("vit") else inputs["size"]
    size = size["height"] if isinstance(size, dict) else size
    interpolation = _PILLOW_FILTERS[inputs.get("resample", 2)]
    mean, std = (0.0,) * 3, (1.0,) * 3
    if inputs.get("do_normalize", True):
        mean, std = tuple(inputs["image_mean"]), tuple(inputs["image_std"])
    labels = {} if kind == "vit_mae" else config["id2label"]
    card = Card(
        "",
        Preprocessing(size, "squash", 1.0, interpolation, mean, std),
        tuple(labels[str(index)] for index in range(len(labels))),
        len(labels),
        {"image_size": size},
    )
    return {"segformer": _as_segformer, "rt_detr": _as_rtdetr}.get(kind, _as_vit)(card, config)


def _as_rtdetr(card: Card, config: dict[str, Any]) -> Card:
    backbone = config["backbone_config"] or {}
    shape = (backbone.get("layer_type", "bottleneck"), *backbone.get("depths", (3, 4, 6, 3)))
    require(shape in _RTDETR_SIZES, "of RT-DETR's sizes, only R18 and R50 are supported")
    decoder = {
        "detector": "rtdetr",
        "frozen_norm": config.get("freeze_backbone_batch_norms", True),
        "queries": config["num_queries"],
        "decoder_depth": config["decoder_layers"],
        "fusion_width": int(config["encoder_hidden_dim"] * config["hidden_expansion"]),
    }
    return dataclasses.replace(card, name=_RTDETR_SIZES[shape], task="detection", decoder=decoder)


def _as_segformer(card: Card, config: dict[str, Any]) -> Card:
    shape = (config["hidden_sizes"][0], *config["depths"])
    require(shape in _MIT_SIZES, "of SegFormer's sizes, only B0 and B4 are supported")
    card = dataclasses.replace(card, name=_MIT_SIZES[shape])
    if config["architectures"] != ["SegformerForSemanticSegmentation"]:
        return card
    decoder = {"decoder": "segformer", "decoder_width": config["decoder_hidden_size"]}
    return dataclasses.replace(card, task="segmentation", decoder=decoder)


def _as_vit(card: Card, config: dict[str, Any]) -> Card:
    name = f"vit_{_VIT_SIZES[config['hidden_size']]}_patch{config['patch_size']}_224"
    require(
        config["num_attention_heads"] * 64 == config["hidden_size"]
        and config["hidden_act"] == "gelu",
        f"these weights have other heads or another activation than {name}",
    )
    options = card.options | {"norm_epsilon": config["layer_norm_eps"]}
    card = dataclasses.replace(card, name=name, options=options)
    if config["model_type"] == "vit":
        return card
    decoder = {
        "decoder_width": config["decoder_hidden_size"],
        "decoder_depth": config["decoder_num_hidden_layers"],
        "decoder_heads": config["decoder_num_attention_heads"],
        "normalised_targets": config["norm_pix_loss"],
    }
    return dataclasses.replace(card, task="reconstruction", decoder=decoder)
