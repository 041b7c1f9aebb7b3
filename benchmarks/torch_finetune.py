"""`finetune.py`'s recipe in PyTorch, to hold our scores and times against.

    python -m benchmarks.torch_finetune DIR --weights=facebook/dinov2-small --size=112 --seed=0

DIR holds `train/` and `val/`. Nothing here comes from gbgm_jax, so that it is a check on all of it.
"""

import argparse
import math
from pathlib import Path

import timm
import torch
import transformers
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

_BATCH, _DECAY, _SMOOTHING = 32, 0.05, 0.1
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BICUBIC = transforms.InterpolationMode.BICUBIC


class _OnTheClassToken(nn.Module):
    def __init__(self, weights: str, classes: int) -> None:
        super().__init__()
        self.backbone = transformers.AutoModel.from_pretrained(weights)
        self.head = nn.Linear(self.backbone.config.hidden_size, classes)
        nn.init.normal_(self.head.weight, std=0.02)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.backbone(images).last_hidden_state[:, 0])


def _model(weights: str, classes: int) -> tuple[nn.Module, float]:
    """The network, and the part of an image's shorter side that it is scored on."""
    if not weights.startswith("timm/"):
        return _OnTheClassToken(weights, classes), 0.875
    model = timm.create_model(f"hf_hub:{weights}", pretrained=True, num_classes=classes)
    return model.to(memory_format=torch.channels_last), model.pretrained_cfg["crop_pct"]


def _optimizer(model: nn.Module, rate: float) -> torch.optim.Optimizer:
    kernels, others = list[nn.Parameter](), list[nn.Parameter]()
    for name, parameter in model.named_parameters():
        is_kernel = name.endswith("weight") and parameter.ndim > 1
        (kernels if is_kernel else others).append(parameter)
    groups = [{"params": kernels, "weight_decay": _DECAY}, {"params": others, "weight_decay": 0}]
    return torch.optim.AdamW(groups, rate, fused=True)


def finetune(folder: Path, weights: str, size: int, epochs: int, rate: float, seed: int) -> float:
    """Trains the `weights` on `folder` at this `size` and `rate`, and returns the top-1."""
    torch.manual_seed(seed)
    normalised = [transforms.ToTensor(), transforms.Normalize(_MEAN, _STD)]
    crop = transforms.RandomResizedCrop(size, (0.5, 1.0), interpolation=_BICUBIC)
    augmented = transforms.Compose([crop, transforms.RandomHorizontalFlip(), *normalised])
    training = ImageFolder(folder / "train", augmented)
    model, fraction = _model(weights, len(training.classes))

    batches = DataLoader(training, _BATCH, shuffle=True)
    steps = epochs * len(batches)
    warmup = len(batches)

    def factor(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    optimizer = _optimizer(model, rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    model.train()
    for _ in range(epochs):
        for images, labels in batches:
            loss = nn.functional.cross_entropy(model(images), labels, label_smoothing=_SMOOTHING)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()

    central = [transforms.Resize(int(size / fraction), _BICUBIC), transforms.CenterCrop(size)]
    scored = ImageFolder(folder / "val", transforms.Compose([*central, *normalised]))
    model.eval()
    with torch.inference_mode():
        right = [(model(x).argmax(1) == y).sum().item() for x, y in DataLoader(scored, _BATCH)]
    return sum(right) / len(scored)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.torch_finetune")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", default="facebook/dinov2-small")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=0)
    print(f"top1 {finetune(**vars(parser.parse_args())):.4f}")


if __name__ == "__main__":
    main()
