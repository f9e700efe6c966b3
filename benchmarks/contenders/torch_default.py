"""The default model with its augmentation, and DINOv2-small, as PyTorch's users write them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class CompactCNN(nn.Module):
    """The default network in PyTorch, for 28 px and for 112 px. Its whitening is frozen."""

    def __init__(self, side: int, classes: int) -> None:
        super().__init__()
        self.padding = int(side == 28)
        width, size, stride = (12, 2, 1) if self.padding else (24, 4, 4)
        self.whitening = nn.Conv2d(3, width, size, stride).requires_grad_(False)
        self.stem = nn.Sequential()
        for index, units in enumerate((32, 64, 64, 96)):
            self.stem.append(nn.Conv2d(width, units, 3, padding=1, bias=False))
            self.stem.extend([nn.MaxPool2d(2)] if index in (0, 2) else [])
            self.stem.extend([nn.BatchNorm2d(width := units), nn.ReLU(inplace=True)])
        self.head = nn.Linear(2 * width, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = functional.pad(images, (0, 1, 0, 1), "replicate") if self.padding else images
        x = self.stem(self.whitening(x.contiguous(memory_format=torch.channels_last)))
        return self.head(torch.cat([x.mean((2, 3)), x.amax((2, 3)) / 2], 1))


def augment(images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Shift, rotate, zoom and mirror in one sampling, and then apply exposure and mixup."""
    draws = 2 * torch.rand(len(images), 11, device=images.device) - 1
    angle, scale, mirror = math.pi * draws[:, 0], 1 + 0.15 * draws[:, 1], draws[:, 2].sign()
    cos, sin, shift = angle.cos() / scale, angle.sin() / scale, 0.2 * draws[:, 3:5]
    rows = [cos * mirror, -sin, shift[:, 0], sin * mirror, cos, shift[:, 1]]
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    x = functional.grid_sample(images, grid, "nearest", "reflection", False)
    draws = draws[..., None, None]
    contrast = (0.25 * draws[:, 5:6]).exp()
    level = x.mean((1, 2, 3), keepdim=True) * (1 + 0.25 * draws[:, 6:7] - contrast)
    x, other = (x * contrast + level) * (1 + 0.05 * draws[:, 7:10]), (draws[:, 10:] + 1) / 2
    return x.lerp(x.roll(1, 0), other), targets.lerp(targets.roll(1, 0), other.flatten(1))


class _Block(nn.Module):
    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output, self.scales = nn.Linear(width, width), nn.Parameter(torch.ones(2, width))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(x).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = x + self.scales[0] * self.output(mixed)
        return x + self.scales[1] * self.mlp(x)


class DINOv2(nn.Module):
    def __init__(self, classes: int, width: int = 384) -> None:
        super().__init__()
        self.embedding, self.head = nn.Conv2d(3, width, 14, 14), nn.Linear(2 * width, classes)
        self.positions = nn.Parameter(torch.randn(1, 257, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(12)), nn.LayerNorm(width))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.embedding(images / 255).flatten(2).transpose(1, 2)
        x = self.blocks(functional.pad(patches, (0, 0, 1, 0)) + self.positions)
        return self.head(torch.cat([x[:, 0], x[:, 1:].mean(1)], 1))
