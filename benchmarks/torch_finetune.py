"""`finetune.py`'s recipe in PyTorch, to hold our scores and times against.

    python -m benchmarks.torch_finetune DIR --weights=facebook/dinov2-small --size=112 --seed=0

DIR holds `train/` and `val/`. Nothing here comes from gbgm_jax, so that it is a check on all of it.
"""

import argparse
import math
from pathlib import Path

import timm
import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks.torch_versions import network_inputs

_BATCH, _DECAY, _SMOOTHING = 32, 0.05, 0.1
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BICUBIC = transforms.InterpolationMode.BICUBIC


class _OnTheClassToken(nn.Module):
    def __init__(self, weights: str, classes: int) -> None:
        import transformers  # noqa: PLC0415 - timm's side of a benchmark must not wait for it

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


def finetune(
    folder: Path,
    weights: str,
    size: int,
    epochs: int,
    rate: float,
    seed: int,
    method: str = "none",
) -> float:
    """Trains the `weights` on `folder` at this `size` and `rate`, and returns the top-1.

    `method` is as for `network_inputs`.
    """
    torch.manual_seed(seed)
    crop = transforms.RandomResizedCrop(size, (0.5, 1.0), interpolation=_BICUBIC)
    augmented = transforms.Compose(
        [crop, transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
    )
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
            logits = model(network_inputs(images, _MEAN, _STD, method))
            loss = nn.functional.cross_entropy(logits, labels, label_smoothing=_SMOOTHING)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            torch.clear_autocast_cache()
            schedule.step()

    central = [transforms.Resize(int(size / fraction), _BICUBIC), transforms.CenterCrop(size)]
    scored = ImageFolder(folder / "val", transforms.Compose([*central, transforms.PILToTensor()]))
    model.eval()
    right = 0
    with torch.inference_mode():
        for images, labels in DataLoader(scored, _BATCH):
            right += (model(network_inputs(images, _MEAN, _STD)).argmax(1) == labels).sum().item()
    return right / len(scored)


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
