"""From a checkpoint's description to one of our families, and the options that give its size."""

import dataclasses
import re
from typing import Any, NamedTuple

from gbgm_jax.errors import InputError
from gbgm_jax.models.backbone import Backbone
from gbgm_jax.models.backbones import BACKBONES, FAMILIES, mit
from gbgm_jax.models.heads.detectors import hybrid_encoder
from gbgm_jax.options import with_tuples

Config = dict[str, Any]
# These change no tensor, so a size keeps its name whatever they are.
_OF_THE_ARITHMETIC = ("norm_epsilon", "head_epsilon", "plain_bicubic")

_RESNETS = {18: (2, 2, 2, 2), 26: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
_RESNETS |= {101: (3, 4, 23, 3), 152: (3, 8, 36, 3), 200: (3, 24, 36, 3)}
_VITS = {"tiny": (192, 3, 12), "small": (384, 6, 12), "base": (768, 12, 12)}
_VITS |= {"large": (1024, 16, 24), "huge": (1280, 16, 32)}  # Width, heads and depth.
_SWINS = {"tiny": (96, 6), "small": (96, 18), "base": (128, 18), "large": (192, 18)}
_CONVNEXTS = {"atto": (40, 2, 6), "femto": (48, 2, 6), "pico": (64, 2, 6), "nano": (80, 2, 8)}
_CONVNEXTS |= {"tiny": (96, 3, 9), "small": (96, 3, 27), "base": (128, 3, 27)}
_CONVNEXTS |= {"large": (192, 3, 27), "xlarge": (256, 3, 27)}  # Width, and two depths.
_EFFICIENTNETS = [(1.0, 1.0), (1.0, 1.1), (1.1, 1.2), (1.2, 1.4), (1.4, 1.8), (1.6, 2.2)]
_EFFICIENTNETS += [(1.8, 2.6), (2.0, 3.1), (2.2, 3.6)]  # Factors on width and depth.
_TIMM_ARGUMENTS = {"patch_size": "patch", "embed_dim": "width", "num_heads": "heads"}
_TIMM_ARGUMENTS |= {"depth": "depth", "depths": "counts", "dims": "widths", "layers": "counts"}
_TIMM_ARGUMENTS |= {"window_size": "window"}
_READ_ELSEWHERE = ("img_size", "in_chans", "num_classes", "drop_rate", "drop_path_rate")


class Shape(NamedTuple):
    """A key of `BACKBONES`, and the options with which it makes the checkpoint's backbone."""

    name: str
    options: dict[str, Any]


class UnsupportedError(InputError):
    """Says, in a few words, what a checkpoint holds that we do not have."""


def _supported(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(what)


def _attributes(backbone: Backbone) -> dict[str, Any]:
    skipped = {field.name for field in dataclasses.fields(Backbone)} | set(_OF_THE_ARITHMETIC)
    names = (field.name for field in dataclasses.fields(backbone) if field.name not in skipped)
    return {"type": type(backbone)} | {name: getattr(backbone, name) for name in names}


def _named(family: str, **options: Any) -> Shape:
    """A size that has a name of its own goes by that."""
    options = with_tuples(options)
    known = BACKBONES[family]()
    _supported(all(hasattr(known, name) for name in options), f"a {family} with other options")
    wanted = _attributes(BACKBONES[family](**options))
    for name, make in BACKBONES.items():
        is_a_size = name not in FAMILIES and getattr(make, "func", make) is type(known)
        if is_a_size and _attributes(make()) == wanted:
            return Shape(name, {k: v for k, v in options.items() if k in _OF_THE_ARITHMETIC})
    return Shape(family, options)


def of_timm(name: str, arguments: Config) -> Shape:
    """timm's configs say only an architecture's `name`, and any `arguments` that change it."""
    changes = {key: value for key, value in arguments.items() if key not in _READ_ELSEWHERE}
    if name in BACKBONES and not changes:
        return Shape(name, {})
    _supported(changes.keys() <= _TIMM_ARGUMENTS.keys(), f"a {name} with {', '.join(changes)}")
    family, options = _timm_size(name)
    return _named(family, **options | {_TIMM_ARGUMENTS[key]: v for key, v in changes.items()})


def _timm_size(name: str) -> tuple[str, Config]:
    def sizes(table: dict[Any, Any]) -> str:
        return f"({'|'.join(map(str, table))})"

    if found := re.fullmatch(rf"resnet{sizes(_RESNETS)}(d?)", name):
        counts, bottleneck = _RESNETS[int(found[1])], found[1] not in ("18", "34")
        return "resnet", {"counts": counts, "bottleneck": bottleneck, "deep": bool(found[2])}
    pattern = rf"(?:vit|deit)_{sizes(_VITS)}(_distilled)?_patch(\d+)_(\d+|dinov2)"
    if found := re.fullmatch(pattern, name):
        options: Config = dict(zip(("width", "heads", "depth"), _VITS[found[1]], strict=True))
        options |= {"patch": int(found[3]), "layer_scale": found[4] == "dinov2"}
        return "vit", options | ({"prefixes": 2, "pooling": "tokens"} if found[2] else {})
    if found := re.fullmatch(rf"swin_{sizes(_SWINS)}_patch4_window(\d+)_\d+", name):
        width, count = _SWINS[found[1]]
        return "swin", {"window": int(found[2]), "width": width, "counts": (2, 2, count, 2)}
    if found := re.fullmatch(rf"convnext_{sizes(_CONVNEXTS)}", name):
        width, few, many = _CONVNEXTS[found[1]]
        widths, counts = tuple(width * 2**stage for stage in range(4)), (few, few, many, few)
        return "convnext", {"counts": counts, "widths": widths, "conv_mlp": few == 2}
    if found := re.fullmatch(r"(tf_)?efficientnet_b([0-8])", name):
        wider, deeper = _EFFICIENTNETS[int(found[2])]
        return "efficientnet", {"width": wider, "depth": deeper, "tensorflow": bool(found[1])}
    raise UnsupportedError(f"timm's {name}")


def of_transformers(config: Config) -> Shape:
    """From the whole `config.json` of one of transformers' models."""
    kind = config["model_type"]
    _supported(kind in _READERS, f"a model of the type {kind}")
    usual = "relu" if kind == "resnet" else "gelu"
    activation = config.get("hidden_act", usual)
    _supported(activation == usual, f"a {kind} with the activation {activation}")
    _supported(config.get("qkv_bias", True), f"a {kind} with no bias in its attention")
    return _READERS[kind](config)


def _vit(config: Config) -> Shape:
    kind, width, built = config["model_type"], config["hidden_size"], config.get("architectures")
    hidden = config.get("intermediate_size") or width * config["mlp_ratio"]
    _supported(
        hidden == 4 * width and not config.get("use_swiglu_ffn"), f"a {kind} with another MLP"
    )
    options = {
        "patch": config["patch_size"],
        "width": width,
        "heads": config["num_attention_heads"],
        "depth": config["num_hidden_layers"],
        "norm_epsilon": config["layer_norm_eps"],
    }
    if kind == "dinov2":
        options |= {"layer_scale": True, "plain_bicubic": True}
    if kind == "deit":
        options["prefixes"] = 2
    if built == ["DeiTForImageClassificationWithTeacher"]:
        options["pooling"] = "tokens"
    if built == ["Dinov2ForImageClassification"]:
        options["pooling"] = "token_and_mean"
    return _named("vit", **options)


def _resnet(config: Config) -> Shape:
    moved = config.get("downsample_in_first_stage") or config.get("downsample_in_bottleneck")
    _supported(not moved, "a resnet with its strides elsewhere")
    bottleneck, widths = config["layer_type"] == "bottleneck", config["hidden_sizes"]
    width = widths[0] // (4 if bottleneck else 1)
    doubling = widths == [widths[0] * 2**stage for stage in range(len(widths))]
    _supported(doubling and config["embedding_size"] == width, "a resnet of uneven widths")
    return _named("resnet", counts=config["depths"], bottleneck=bottleneck, width=width)


def _convnext(config: Config) -> Shape:
    usual = config["patch_size"] == 4 and config["layer_scale_init_value"] > 0
    _supported(usual, "a convnext with other patches or no layer scale")
    counts, widths, epsilon = config["depths"], config["hidden_sizes"], config["layer_norm_eps"]
    return _named("convnext", counts=counts, widths=widths, head_epsilon=epsilon)


def _swin(config: Config) -> Shape:
    width, heads = config["embed_dim"], config["num_heads"]
    usual = (config["mlp_ratio"], config["layer_norm_eps"], config["use_absolute_embeddings"])
    doubling = heads == [heads[0] * 2**stage for stage in range(len(heads))]
    _supported(doubling and usual == (4, 1e-5, False), "a swin with other blocks")
    sizes = {"patch": config["patch_size"], "window": config["window_size"], "width": width}
    return _named("swin", counts=config["depths"], head_width=width // heads[0], **sizes)


def _segformer(config: Config) -> Shape:
    usual = {
        "num_attention_heads": list(mit.HEADS),
        "sr_ratios": list(mit.REDUCTIONS),
        "strides": [4, 2, 2, 2],
    }
    _supported(
        all(config.get(k, v) == v for k, v in usual.items()), "a segformer with other blocks"
    )
    return _named("mit", widths=config["hidden_sizes"], counts=config["depths"])


def _rtdetr(config: Config) -> Shape:
    _supported(
        config["encoder_hidden_dim"] == hybrid_encoder.WIDTH, "an RT-DETR with a wider encoder"
    )
    backbone = config["backbone_config"] or {}
    basic, counts = backbone.get("layer_type") == "basic", backbone.get("depths", (3, 4, 6, 3))
    return _named("resnet", counts=counts, bottleneck=not basic, deep=True, project_first=basic)


_READERS = dict.fromkeys(("vit", "vit_mae", "deit", "dinov2"), _vit)
_READERS |= {"resnet": _resnet, "convnext": _convnext, "swin": _swin}
_READERS |= {"segformer": _segformer, "rt_detr": _rtdetr}
