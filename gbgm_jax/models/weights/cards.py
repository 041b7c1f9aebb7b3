"""What the `config.json` of pretrained weights says about them."""

import dataclasses
import os
from typing import Any

from gbgm_jax.data.class_matching import IMAGENET_CLASSES
from gbgm_jax.data.decode.deep_images import EARLY, Scaling
from gbgm_jax.errors import InputError
from gbgm_jax.files import read_json, require_known_format
from gbgm_jax.models.weights import shapes
from gbgm_jax.models.weights.hub import locate
from gbgm_jax.options import with_tuples
from gbgm_jax.preprocessing import Preprocessing
from gbgm_jax.progress import say

CONFIG = "config.json"
EXPORT_FORMAT_VERSION = 2
_IMAGENET_LABELS_FROM = "google/vit-base-patch16-224"
_SQUASHED_FROM = 384  # ConvNeXt's processor, which ResNets share, crops only smaller images.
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
        unsupported: What the weights hold, if it is a model that we do not have.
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
    unsupported: str = ""

    @property
    def is_an_encoder(self) -> bool:
        """Whether the weights are an MAE's."""
        return "normalised_targets" in self.decoder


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
        if "architecture" in config:
            return _timm_card(config, source)
        return _transformers_card(config, source) if "model_type" in config else Card()
    except shapes.UnsupportedError as what:
        return Card(unsupported=str(what))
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
    channels, height, width = inputs["input_size"]
    if ours:
        shape = shapes.Shape(ours["name"], with_tuples(ours["options"]))
    else:
        shape = shapes.of_timm(config["architecture"], config.get("model_args", {}))
    preprocessing = Preprocessing(
        height,
        "squash" if inputs.get("crop_mode") == "squash" else "crop",
        float(inputs["crop_pct"]),
        inputs["interpolation"],
        tuple(inputs["mean"]),
        tuple(inputs["std"]),
        width * (width != height),
        channels,
    )
    return Card(
        shape.name,
        preprocessing,
        tuple(config.get("label_names", ())),
        config["num_classes"],
        preprocessing.shape_options | shape.options,
        ours.get("config"),
        ours.get("task", "classification"),
        ours.get("decoder", {}),
        Scaling.from_dict(ours["scaling"]) if "scaling" in ours else EARLY if ours else Scaling(),
    )


def _transformers_card(config: dict[str, Any], source: str) -> Card:
    kind, shape = config["model_type"], shapes.of_transformers(config)
    inputs = _preprocessing(config, read_json(locate(source, "preprocessor_config.json")))
    labels = {} if kind == "vit_mae" else config.get("id2label", {})
    names = tuple(labels[str(index)] for index in range(len(labels)))
    card = Card(shape.name, inputs, names, len(names), inputs.shape_options | shape.options)
    if kind == "rt_detr":
        decoder = {
            "detector": "rtdetr",
            "frozen_norm": config.get("freeze_backbone_batch_norms", True),
            "queries": config["num_queries"],
            "decoder_depth": config["decoder_layers"],
            "fusion_width": int(config["encoder_hidden_dim"] * config["hidden_expansion"]),
        }
        return dataclasses.replace(card, task="detection", decoder=decoder)
    if config.get("architectures") == ["SegformerForSemanticSegmentation"]:
        decoder = {"decoder": "segformer", "decoder_width": config["decoder_hidden_size"]}
        return dataclasses.replace(card, task="segmentation", decoder=decoder)
    if kind == "vit_mae":
        decoder = {
            "decoder_width": config["decoder_hidden_size"],
            "decoder_depth": config["decoder_num_hidden_layers"],
            "decoder_heads": config["decoder_num_attention_heads"],
            "normalised_targets": config["norm_pix_loss"],
        }
        return dataclasses.replace(card, task="reconstruction", decoder=decoder)
    return card


def _preprocessing(config: dict[str, Any], inputs: dict[str, Any]) -> Preprocessing:
    def side(size: Any) -> int:
        return int(size.get("height") or size["shortest_edge"]) if isinstance(size, dict) else size

    size, resize, fraction = side(inputs.get("size") or config["image_size"]), "squash", 1.0
    if inputs.get("do_center_crop"):
        size, whole = side(inputs["crop_size"]), size
        resize, fraction = "crop", min(1.0, size / whole)
    elif config["model_type"] in ("resnet", "convnext") and size < _SQUASHED_FROM:
        resize, fraction = "crop", inputs.get("crop_pct") or 0.875
    channels = config.get("num_channels", 3)
    mean, std = (0.0,) * channels, (1.0,) * channels
    if inputs.get("do_normalize", True):
        mean, std = tuple(inputs["image_mean"]), tuple(inputs["image_std"])
    interpolation = _PILLOW_FILTERS[inputs.get("resample", 2)]
    return Preprocessing(size, resize, fraction, interpolation, mean, std, channels=channels)
