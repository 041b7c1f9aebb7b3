"""Training steps of the MAE and of SegFormer, beside transformers' models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers

from benchmarks.contenders import TORCH_DEVICE, of_torch
from benchmarks.measure import Work
from benchmarks.setting import CLASSES, Setting
from benchmarks.training import DTYPES, Ours, torch_images, torch_step
from gbgm_jax.config import load_config

_ADE_CLASSES = 150


def _with_masks(setting: Setting, side: int) -> str:
    """The photos, with their red channel as a stand-in for ADE20K's labels."""
    return setting.with_masks("ADE", side, lambda image: image[..., 0] % _ADE_CLASSES)


def dense_steps(setting: Setting) -> Iterator[Work]:
    dtypes = DTYPES[-1:] if setting.accelerated or setting.small else DTYPES

    def work(name: str, recipe: str, source: str, model: Any, **batch: torch.Tensor) -> Work:
        count, _, side, _ = batch["pixel_values"].shape
        options = {"data.source": source, "data.image_size": side, "train.batch_size": count}
        options |= {"model.maskanynet.enabled": False}
        ours = {d: Ours(options | {"train.dtype": d}, load_config(recipe)).step() for d in dtypes}
        peers = {
            f"transformers, {d}": of_torch(torch_step(model(), lambda m: m(**batch).loss, d))
            for d in dtypes
        }
        return Work(f"step: {name}, {count}x{side}x{side}", count, ours, peers, 1)

    count, side = (2, 64) if setting.small else (64 if setting.accelerated else 8, 224)
    mae = partial(transformers.ViTMAEForPreTraining, transformers.ViTMAEConfig(image_size=side))
    images, source = torch_images(setting, count, side), str(setting.class_folders(CLASSES))
    yield work("MAE ViT-B", "imagenet100_mae", source, mae, pixel_values=images)

    count, side = (2, 64) if setting.small else (16 if setting.accelerated else 2, 512)
    config = transformers.SegformerConfig(num_labels=_ADE_CLASSES)
    segformer = partial(transformers.SegformerForSemanticSegmentation, config)
    batch = {
        "pixel_values": torch_images(setting, count, side),
        "labels": torch.randint(_ADE_CLASSES, (count, side, side), device=TORCH_DEVICE),
    }
    yield work("SegFormer-B0", "ade20k_segformer", _with_masks(setting, side), segformer, **batch)
