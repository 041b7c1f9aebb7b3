"""Batched PyTorch versions of what no peer has. `parity/` checks them against ours."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn


def gbgm(images: torch.Tensor, block: int = 32, ratio: float = 0.1) -> torch.Tensor:
    """Two-stage GBGM on uint8 NCHW images whose sides `block` divides; holes are black."""
    rows = _gbgm_rows(images, block, ratio).to(torch.uint8)[:, None, :, None]
    return (images.view(*images.shape[:2], -1, block // 2, images.shape[3]) * rows).view_as(images)


def _gbgm_rows(images: torch.Tensor, block: int, ratio: float) -> torch.Tensor:
    """Which pixels to keep, with one row for each row of the finer blocks."""
    count, channels, height, width = images.shape
    half = block // 2
    bands = images.view(count, channels, height // half, half, width).sum((1, 3), dtype=torch.int32)
    fine = bands.view(count, height // half, width // half, half).sum(3)
    coarse = fine.view(count, height // block, 2, width // block, 2).sum((2, 4))
    keep, left = torch.ones_like(coarse, dtype=torch.bool), coarse[0].numel()
    for size, totals in ((block, coarse), (half, fine)):
        if size == half:
            keep, left = keep.repeat_interleave(2, 1).repeat_interleave(2, 2), 4 * left
        middle = slice(size // 2 - 1, size // 2 + 1)
        blocks = images.view(count, channels, height // size, size, width // size, size)
        centres = blocks[:, :, :, middle, :, middle].sum(1, dtype=torch.int32)
        gaps = (size * size * centres - totals[:, :, None, :, None]).abs().sum((2, 4))
        # The gaps are whole numbers, so noise below 1 only breaks ties.
        scores = gaps + torch.rand(gaps.shape, dtype=torch.float64, device=gaps.device)
        removed = int(ratio * left + 0.5)
        lowest = scores.masked_fill(~keep, torch.inf).flatten(1).topk(removed, largest=False)[1]
        keep, left = keep.flatten(1).scatter(1, lowest, False).view_as(totals), left - removed
    return keep.repeat_interleave(half, 2)


def network_inputs(
    images: torch.Tensor, mean: Sequence[float], std: Sequence[float], method: str = "none"
) -> torch.Tensor:
    """Normalises square uint8 NCHW images, and hides what a study's `method` does.

    That is `none`, `cutout`, or two-stage `gbgm` with four blocks across, on half of the images.
    """
    count, side = len(images), images.shape[3]
    shift, scale = (255 * torch.tensor(values).view(3, 1, 1) for values in (mean, std))
    inputs = images.to(torch.float32, memory_format=torch.channels_last).sub_(shift).div_(scale)
    if method == "gbgm":
        rows = _gbgm_rows(images.contiguous(), side // 4, 0.1) | (torch.rand(count, 1, 1) < 0.5)
        inputs *= rows.repeat_interleave(side // 8, 1)[:, None]
    elif method == "cutout":
        offsets = torch.arange(side) - torch.randint(side, (count, 2, 1)) + side // 4
        outside = (offsets < 0) | (offsets >= side // 2)
        inputs *= outside[:, :1, :, None] | outside[:, 1:, None, :]
    return inputs


def reuse(images: torch.Tensor, cells: tuple[int, int]) -> tuple[torch.Tensor, torch.Tensor]:
    """MaskAnyNet's patch or grid over a quarter of square NCHW images, and the reuse images."""
    count, channels, side, _ = images.shape
    device, hidden = images.device, side // 2
    cell = torch.randint(cells[0], cells[1] + 1, (count, 1, 1), device=device)
    cell = torch.where(torch.rand(count, 1, 1, device=device) < 0.5, side, cell)
    places = torch.arange(hidden, device=device)
    lattice = places // cell * cell * 2 + places % cell
    lattice = lattice + (torch.rand(count, 2, 1, device=device) * (side - lattice[..., -1:])).long()
    marked = torch.zeros(count, 2, side, dtype=torch.uint8, device=device).scatter(2, lattice, 1)
    keep = 1 - marked[:, 0, :, None] * marked[:, 1, None, :]
    rows, cols = lattice.unbind(1)
    planes = torch.arange(count * channels, device=device).view(count, channels, 1)
    lines = images.view(-1, side).index_select(0, (planes * side + rows[:, None]).flatten())
    lines = lines.view(count, channels * hidden, side)
    wide = lines.gather(2, cols.repeat_interleave(2, 1)[:, None].expand_as(lines))
    return images * keep[:, None], wide[:, :, None].expand(-1, -1, 2, -1).reshape(images.shape)


class _Residual(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.stride, self.extra = width // before, (width - before) // 2
        self.branch = nn.Sequential(
            *_conv(before, width, self.stride), nn.ReLU(inplace=True), *_conv(width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shortcut = x
        if self.extra:
            shortcut = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.extra, self.extra))
        return self.branch(x).add_(shortcut).relu_()


def _conv(before: int, width: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)


def cifar_resnet(depth: int, num_classes: int) -> nn.Module:
    widths = [width for width in (16, 32, 64) for _ in range((depth - 2) // 6)]
    blocks = map(_Residual, [16, *widths], widths)
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, num_classes))
    return nn.Sequential(*_conv(3, 16), nn.ReLU(inplace=True), *blocks, *head)
