"""The detectors' training steps and predictions, RT-DETR's beside transformers'."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks.contenders import TORCH_DEVICE, of_jax, of_torch
from benchmarks.measure import Contender, Work
from benchmarks.setting import CLASSES, Setting
from benchmarks.training import DTYPES, Ours, torch_images, torch_step
from gbgm_jax.config import load_config

_BOXES = np.random.default_rng(0).uniform(0.25, 0.6, (7, 4))  # As many as COCO's images have.
_COCO_CLASSES = 80


def _with_boxes(setting: Setting, side: int) -> str:
    root = setting.scratch / "boxed"
    root.mkdir()
    for index, image in enumerate(setting.batch(CLASSES, side)):
        Image.fromarray(image).save(root / f"{index}.jpg")
        labels = np.full((len(_BOXES), 1), _COCO_CLASSES - 1)
        np.savetxt(root / f"{index}.txt", np.hstack([labels, _BOXES]))
    return str(root)


def _reference() -> Any:
    backbone = transformers.RTDetrResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        freeze_backbone_batch_norms=False,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=_COCO_CLASSES,
    )
    return transformers.RTDetrForObjectDetection(config)


def _our_prediction(ours: Ours) -> Contender:
    """From a uint8 batch to the final boxes. The variables are a copy: a step donates its own."""
    trainer, images = ours.trainer, ours.batch[0]["image"][0]
    variables = jax.device_put(trainer.devices.unreplicate(ours.state.variables))
    sides = np.full((len(images), 4), images.shape[1], np.float32)
    inputs = variables, {"image": images, "shown": sides, "size": sides}
    compiled = jax.jit(trainer.task.statistics)
    return of_jax(lambda: compiled(*inputs), lambda: compiled.lower(*inputs))


def _their_prediction(images: torch.Tensor, dtype: str) -> Contender:
    model = _reference().to(TORCH_DEVICE, memory_format=torch.channels_last).eval()
    processor = transformers.RTDetrImageProcessor()

    @torch.inference_mode()
    def predict() -> None:
        with torch.autocast(TORCH_DEVICE.type, torch.bfloat16, dtype == "bfloat16"):
            processor.post_process_object_detection(model(images), threshold=0)

    return of_torch(predict)


def detectors(setting: Setting) -> Iterator[Work]:
    count, side = (2, 128) if setting.small else (16 if setting.accelerated else 2, 640)
    options = {
        "data.source": _with_boxes(setting, side),
        "data.image_size": side,
        "augment.crop": "none",
        "detection.mosaic": 0,
        "model.pretrained": "",
        "model.maskanynet.enabled": False,
        "train.batch_size": count,
        "train.ema_decay": 0,
    }
    shape, images = f"{count}x{side}x{side}", torch_images(setting, count, side)
    boxes = torch.tensor(_BOXES, dtype=torch.float32, device=TORCH_DEVICE)
    labels = [{"boxes": boxes, "class_labels": boxes[:, 0].long()}] * count

    yolo = Ours(options, load_config("coco_yolo12"))
    yield Work(f"step: YOLO12-n, {shape}", count, {"auto": yolo.step()})
    yield Work(f"predict: YOLO12-n, {shape}", count, {"auto": _our_prediction(yolo)})

    detr = Ours(options | {"model.name": "resnet18vd"}, load_config("coco_rtdetr:r18"))
    steps = {
        d: torch_step(_reference(), lambda m: m(images, labels=labels).loss, d) for d in DTYPES
    }
    peers = {f"transformers, {dtype}": of_torch(step) for dtype, step in steps.items()}
    yield Work(f"step: RT-DETR-R18, {shape}", count, {"auto": detr.step()}, peers, 1)
    peers = {f"transformers, {dtype}": _their_prediction(images, dtype) for dtype in DTYPES}
    yield Work(f"predict: RT-DETR-R18, {shape}", count, {"auto": _our_prediction(detr)}, peers, 2)
