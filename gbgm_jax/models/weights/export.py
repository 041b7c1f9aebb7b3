"""Writes a model as a folder that `pretrained` loads, and that timm loads if it has the model."""

from pathlib import Path
from typing import Any

import safetensors.numpy

from gbgm_jax.data.seen import SEEN, Seen
from gbgm_jax.files import write_atomically, write_json
from gbgm_jax.models.backbones import TIMM_VARIANTS
from gbgm_jax.models.backbones.swin import Swin
from gbgm_jax.models.backbones.vit import ViT
from gbgm_jax.models.network import Network
from gbgm_jax.models.weights.cards import CONFIG, EXPORT_FORMAT_VERSION, Card
from gbgm_jax.models.weights.hub import WEIGHTS
from gbgm_jax.models.weights.tensors import to_tensors
from gbgm_jax.outputs import Outputs
from gbgm_jax.trees import Variables

PROGRAM = "model.jax"


def export(
    folder: Path,
    model: Network,
    variables: Variables,
    card: Card,
    seen: Seen | None = None,
    program: bytes = b"",
) -> None:
    """Writes into `folder` the model's `variables` as timm's tensors, `card` as a config, which
    images the model has `seen`, and any `program` that runs without this package."""
    inputs = card.preprocessing
    arguments: dict[str, Any]
    architecture, arguments = TIMM_VARIANTS.get(card.name, (card.name, {}))
    if isinstance(model.backbone.plain(), ViT | Swin):
        arguments = arguments | {"img_size": inputs.image_size}
    if getattr(model.backbone.plain(), "pooling", "") == "mean":
        arguments = arguments | {"global_pool": "avg", "fc_norm": False}
    if inputs.channels != 3:
        arguments = arguments | {"in_chans": inputs.channels}
    squash = inputs.resize == "squash"
    description = {
        "architecture": architecture,
        "num_classes": getattr(model, "num_classes", 0),
        "model_args": arguments,
        "pretrained_cfg": {
            "input_size": [inputs.channels, *inputs.sides],
            "crop_mode": "squash" if squash else "center",
            "crop_pct": 1.0 if squash else inputs.crop_fraction,
            "interpolation": inputs.interpolation,
            "mean": inputs.mean,
            "std": inputs.std,
            "classifier": model.backbone.plain().head_name,
        },
        "label_names": card.class_names,
        "gbgm_jax": {
            "format_version": EXPORT_FORMAT_VERSION,
            "name": card.name,
            "task": card.task,
            "decoder": card.decoder,
            "options": card.options,
            "config": card.run_config,
            "scaling": card.scaling._asdict(),
        },
    }
    with Outputs(folder, "export").writing(WEIGHTS, CONFIG, SEEN, PROGRAM):
        (folder / PROGRAM).unlink(missing_ok=True)  # It may hold other weights.
        write_atomically(folder / WEIGHTS, safetensors.numpy.save(to_tensors(model, variables)))
        write_json(folder / CONFIG, description)
        (folder / SEEN).unlink(missing_ok=True)
        if seen:
            seen.write(folder)
        if program:
            write_atomically(folder / PROGRAM, program)
