"""From the tensor names in transformers' files to ours."""

import re
from collections.abc import Callable, Sequence

import numpy as np

Tensors = dict[str, np.ndarray]
Rules = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]

_VIT = (
    (r"^vit\.embeddings\.cls_token", "cls_token"),
    (r"^vit\.embeddings\.position_embeddings", "pos_embed"),
    (r"^vit\.embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^vit\.encoder\.layer", "blocks"),
    (r"^vit\.layernorm", "norm"),
    (r"^classifier", "head"),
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
    (r"^model\.backbone\.model\.encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}"),
    (r"\.layer\.(\d)\.(c?)\w+", lambda m: f".{'conv' if m[2] else 'bn'}{int(m[1]) + 1}"),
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


def from_transformers(tensors: Tensors) -> Tensors:
    """Renames a ViT, an MAE, a SegFormer or an RT-DETR. Other tensors are returned as they are."""
    if "model.enc_score_head.weight" in tensors:
        return _renamed(tensors, _RTDETR)
    if any(name.startswith("segformer.encoder.") for name in tensors):
        return _renamed(tensors, _SEGFORMER)
    if "vit.embeddings.cls_token" not in tensors:
        return tensors
    renamed = _renamed(tensors, _VIT)
    for name in [name for name in renamed if ".query." in name]:
        parts = [name.replace(".query.", f".{part}.") for part in ("query", "key", "value")]
        if all(part in renamed for part in parts):
            joined = np.concatenate([renamed.pop(part) for part in parts])
            renamed[name.replace(".query.", ".qkv.")] = joined
    return renamed


def _renamed(tensors: Tensors, rules: Rules) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    return renamed
