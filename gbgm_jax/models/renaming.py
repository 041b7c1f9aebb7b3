"""From the tensor names in transformers' files to ours."""

import re
from collections.abc import Sequence

import numpy as np

Tensors = dict[str, np.ndarray]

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


def from_transformers(tensors: Tensors) -> Tensors:
    """Renames a ViT, an MAE or a SegFormer. Other tensors are returned as they are."""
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


def _renamed(tensors: Tensors, rules: Sequence[tuple[str, str]]) -> Tensors:
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    return renamed
