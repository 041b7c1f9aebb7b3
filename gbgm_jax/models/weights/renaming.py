"""From the tensor names in transformers' files to ours."""

import re
from collections.abc import Callable, Sequence

import numpy as np

Tensors = dict[str, np.ndarray]
Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

_FAMILY = re.compile(r"^(vit|deit|dinov2|swin|convnext|resnet)\.")
_UNUSED = ("pooler.", "embeddings.mask_token")  # A classifier reads neither.
_VIT = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.distillation_token", "dist_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^encoder\.layer\.", "blocks."),
    (r"^layernorm", "norm"),
    (r"^(cls_)?classifier", "head"),
    (r"^distillation_classifier", "head_dist"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"^decoder\.decoder_layers", "decoder.blocks"),
    (r"^decoder\.decoder_pred", "decoder.pixels"),
    (r"^decoder\.decoder_", "decoder."),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.attention", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
)
_SWIN: Rules = (
    (r"^classifier", "head.fc"),
    (r"^embeddings\.norm", "patch_embed.norm"),
    (r"^encoder\.layers\.(\d)\.downsample", lambda m: f"layers.{int(m[1]) + 1}.downsample"),
    (r"^encoder\.layers", "layers"),
    (r"attention\.self", "attn"),
    *_VIT,
)
_CONVNEXT = (
    (r"^embeddings\.patch_embeddings", "stem.0"),
    (r"^embeddings\.layernorm", "stem.1"),
    (r"^encoder\.(stages\.\d)\.downsampling_layer", r"\1.downsample"),
    (r"^encoder\.(stages\.\d)\.layers", r"\1.blocks"),
    (r"^layernorm", "head.norm"),
    (r"^classifier", "head.fc"),
    (r"layer_scale_parameter", "gamma"),
    (r"dwconv", "conv_dw"),
    (r"layernorm", "norm"),
    (r"pwconv", "mlp.fc"),
)
_RESIDUAL_STAGES: Rules = (
    (r"^encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"\.layer\.(\d)\.(c?)\w+", lambda m: f".{'conv' if m[2] else 'bn'}{int(m[1]) + 1}"),
)
_RESNET: Rules = (
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    *_RESIDUAL_STAGES,
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^classifier\.1", "fc"),
)
_SEGFORMER = (
    (r"^segformer\.encoder\.patch_embeddings", "embed"),
    (r"^segformer\.encoder\.block", "blocks"),
    (r"^segformer\.encoder\.layer_norm\.(\d)", r"end.\1.norm"),
    (r"^classifier", "head"),
    (r"^decode_head\.linear_c\.(\d)\.proj", r"segformer.linear.\1"),
    (r"^decode_head\.linear_fuse", "segformer.fuse"),
    (r"^decode_head\.batch_norm", "segformer.bn"),
    (r"^decode_head\.classifier", "segformer.head"),
    (r"attention\.self\.([qkv])[a-z]+", r"attn.\1"),
    (r"attention\.self", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"layer_norm_?", "norm"),
    (r"mlp\.dense", "mlp.fc"),
    (r"dwconv\.dwconv", "dwconv"),
)
_RTDETR: Rules = (
    (r"^model\.backbone\.model\.embedder\.embedder\.", "stem."),
    (r"^stem\.2\.normalization", "bn1"),
    (r"^stem\.(\d)\.(c?)\w+", lambda m: f"conv1.{3 * int(m[1]) + (not m[2])}"),
    (r"^model\.backbone\.model\.", ""),
    *_RESIDUAL_STAGES,
    (r"shortcut(\.1)?\.convolution", "downsample.1"),
    (r"shortcut(\.1)?\.normalization", "downsample.2"),
    (r"^(model\.decoder\.)?class_embed\.(\d+)", r"model.layers.\2.head"),
    (r"^(model\.decoder\.)?bbox_embed\.(\d+)", r"model.layers.\2.box"),
    (r"^model\.(encoder\.|decoder\.)?", "rtdetr."),
    (r"(encoder|aifi)\.0\.layers\.0", "aifi"),
    (r"(input_proj\.\d)\.0", r"\1.conv"),
    (r"(input_proj\.\d)\.1", r"\1.norm"),
    (r"\.mlp\.", "."),
    (r"\.o_proj", ".out_proj"),
    (r"denoising_class_embed", "hint.head"),
    (r"enc_output\.0", "select.dense"),
    (r"enc_output\.1", "select.norm"),
    (r"enc_score_head", "select.head"),
    (r"enc_bbox_head", "select.box"),
)


# A tensor by which each family is known, once its prefix is gone.
_BY_TENSOR: dict[str, Rules] = {
    "model.enc_score_head.weight": _RTDETR,
    "segformer.encoder.layer_norm.0.weight": _SEGFORMER,
    "embeddings.cls_token": _VIT,
    "embeddings.norm.weight": _SWIN,
    "embeddings.layernorm.weight": _CONVNEXT,
    "embedder.embedder.convolution.weight": _RESNET,
}


def with_our_names(tensors: Tensors) -> Tensors:
    """Renames transformers' tensors, and joins those that we keep as one."""
    bare = {_FAMILY.sub("", name): tensor for name, tensor in tensors.items()}
    rules = next((rules for known, rules in _BY_TENSOR.items() if known in bare), None)
    if rules:
        tensors = _renamed({k: v for k, v in bare.items() if not k.startswith(_UNUSED)}, rules)
    for name in [name for name in tensors if ".attn.query." in name]:
        parts = [name.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in tensors for part in parts):
            joined = np.concatenate([tensors.pop(part) for part in parts])
            tensors[name.replace(".query.", ".qkv.")] = joined
    if "head_dist.weight" in tensors:  # The mean of DeiT's two heads is one head on both tokens.
        weight, bias = tensors.pop("head_dist.weight"), tensors.pop("head_dist.bias")
        tensors["head.weight"] = np.hstack([tensors["head.weight"], weight]) / 2
        tensors["head.bias"] = (tensors["head.bias"] + bias) / 2
    return tensors


def _renamed(tensors: Tensors, rules: Rules) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    return renamed
