"""`cifar10_fast.py:half`'s recipe in PyTorch. Nothing here comes from gbgm_jax."""

import math
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from benchmarks.torch_versions import network_inputs

_MEAN, _STD = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
_WIDTHS, _BATCH, _PADDING, _SMOOTHING = (32, 128, 128), 256, 2, 0.2
_RATE, _HEAD_RATE, _BIAS_RATE, _DECAY = 0.09, 0.05, 150, 0.15
_MOMENTUM, _MUON_MOMENTUM = 0.85, 0.6

Split = tuple[torch.Tensor, torch.Tensor]


def _read(folder: Path) -> Split:
    """The uint8 NCHW images of a folder of classes, and their labels."""
    classes = sorted(folder.iterdir())
    files = [(file, label) for label, one in enumerate(classes) for file in sorted(one.iterdir())]
    images = np.stack([np.asarray(Image.open(file).convert("RGB")) for file, _ in files])
    return torch.from_numpy(images).permute(0, 3, 1, 2), torch.tensor([label for _, label in files])


@torch.autocast("cpu", enabled=False)  # In bfloat16, the least variances come out negative.
def _whitening(images: torch.Tensor) -> nn.Module:
    patches = F.unfold(images, 2).transpose(1, 2).flatten(0, 1)
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    basis = (directions / (variances + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
    layer = nn.Conv2d(3, 24, 2, bias=False)
    layer.weight = nn.Parameter(torch.cat([basis, -basis]), requires_grad=False)
    return nn.Sequential(nn.ReplicationPad2d((0, 1, 0, 1)), layer, nn.GELU())


def _convolution(before: int, width: int) -> nn.Module:
    layer = nn.Conv2d(before, width, 3, padding=1, bias=False)
    nn.init.dirac_(layer.weight.data[:before])
    return layer


def _activation(width: int) -> nn.Module:
    norm = nn.BatchNorm2d(width, momentum=0.4)
    norm.weight.requires_grad = False
    return nn.Sequential(norm, nn.GELU())


def network(sample: torch.Tensor, classes: int) -> nn.Sequential:
    """The half-width network, whitened for a `sample` of normalised images."""
    layers = [_whitening(sample)]
    for before, width in zip((24, *_WIDTHS), _WIDTHS, strict=False):
        layers += [_convolution(before, width), nn.MaxPool2d(2), _activation(width)]
        layers += [_convolution(width, width), _activation(width)]
    head = nn.Linear(_WIDTHS[-1], classes)
    nn.init.normal_(head.weight, std=0.02)
    nn.init.zeros_(head.bias)
    model = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), head)
    return model.to(memory_format=torch.channels_last)


@torch.no_grad()
def _muon_step(kernel: torch.Tensor, average: torch.Tensor, rate: float) -> None:
    assert kernel.grad is not None
    average.mul_(_MUON_MOMENTUM).add_(kernel.grad)
    matrix = kernel.grad.add(average, alpha=_MUON_MOMENTUM).flatten(1)
    matrix /= matrix.norm() + 1e-8
    for _ in range(3):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    kernel /= (kernel.norm() / len(kernel) ** 0.5).clamp(min=1)
    kernel.add_(matrix.view_as(kernel), alpha=-rate)


def _cropped(padded: torch.Tensor, mirrored: torch.Tensor) -> torch.Tensor:
    side = padded.shape[3] - 2 * _PADDING
    corners = torch.randint(2 * _PADDING + 1, (len(padded), 2)).tolist()
    pairs = zip(padded, corners, strict=True)
    crops = torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in pairs])
    return torch.where(mirrored.view(-1, 1, 1, 1), crops.flip(3), crops)


def train_fast(folder: Path, epochs: int, seed: int, method: str = "none") -> float:
    """Trains on `folder`, with a `method` as for `network_inputs`, and returns the top-1."""
    torch.manual_seed(seed)
    images, labels = _read(folder / "train")
    count, sample = len(labels), images[:: max(1, len(labels) // 1024)]
    model = network(network_inputs(sample, _MEAN, _STD), int(labels.max()) + 1)
    *body, weight, bias = (one for one in model.parameters() if one.requires_grad)
    kernels = {one: torch.zeros_like(one) for one in body if one.ndim == 4}
    groups = [
        {"params": [one for one in body if one.ndim == 1], "lr": _RATE * _BIAS_RATE},
        {"params": [weight], "weight_decay": _DECAY},
        {"params": [bias]},
    ]
    sgd = torch.optim.SGD(groups, _RATE * _HEAD_RATE, _MOMENTUM, nesterov=True, fused=True)
    steps = math.ceil(epochs * count / _BATCH)
    schedule = torch.optim.lr_scheduler.LambdaLR(sgd, lambda step: 1 - step / steps)

    padded, mirrored = F.pad(images, [_PADDING] * 4, "reflect"), torch.rand(count) < 0.5
    order = torch.cat([torch.randperm(count) for _ in range(math.ceil(steps * _BATCH / count))])
    for step in range(steps):
        places = step * _BATCH + torch.arange(_BATCH)
        chosen = order[places]
        crops = _cropped(padded[chosen], mirrored[chosen] ^ (places // count % 2 == 1))
        logits = model(network_inputs(crops, _MEAN, _STD, method))
        F.cross_entropy(logits, labels[chosen], label_smoothing=_SMOOTHING).backward()
        for kernel, average in kernels.items():
            _muon_step(kernel, average, _RATE * (1 - step / steps))
        sgd.step()
        schedule.step()
        model.zero_grad()
        torch.clear_autocast_cache()

    images, labels = _read(folder / "val")
    model.eval()
    with torch.inference_mode():
        logits = torch.cat([model(network_inputs(x, _MEAN, _STD)) for x in images.split(_BATCH)])
    return float((logits.argmax(1) == labels).float().mean())
