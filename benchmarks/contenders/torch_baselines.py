"""Both models in plain eager PyTorch, written from their definitions. Only `speed` needs this."""

from torch import Tensor, nn
from torch.nn import functional


class _Block(nn.Module):
    def __init__(self, width: int, units: int, heads: int = 8) -> None:
        super().__init__()
        self.heads = heads
        self.norm_1, self.norm_2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.output = nn.Linear(width, 3 * units), nn.Linear(units, width)
        self.dense, self.drop = nn.Linear(width, units), nn.Dropout(0.1)
        self.skip = nn.Identity() if width == units else nn.Linear(width, units)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.qkv(self.norm_1(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        mixed = functional.scaled_dot_product_attention(
            query, key, value, dropout_p=0.1 * self.training
        )
        x = x + self.drop(self.output(mixed.transpose(1, 2).flatten(2)))
        return self.skip(x) + self.drop(self.dense(self.norm_2(x)).relu())


class ZachViT(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(3, 128, 16, 16)
        self.blocks = nn.Sequential(_Block(128, 128), _Block(128, 64))
        self.head = nn.Sequential(
            *(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1)),
            *(nn.Linear(128, 64), nn.ReLU(), nn.Dropout(0.1)),
            nn.Linear(64, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        x = functional.interpolate(images / 255, 224, mode="bilinear")
        return self.head(self.blocks(self.embedding(x).relu().flatten(2).transpose(1, 2)).mean(1))


class _MDLayer(nn.Module):
    def __init__(self, axis: int, length: int) -> None:
        super().__init__()
        self.axis, self.norm = axis, nn.LayerNorm(64)
        self.mlp = nn.Sequential(
            nn.Linear(length, 4 * length), nn.GELU(), nn.Linear(4 * length, length), nn.GELU()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.norm(x).transpose(self.axis, -1)).transpose(self.axis, -1)


class MDMLP(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding, self.head = nn.Linear(16, 64), nn.Linear(64, classes)
        self.blocks = nn.Sequential(
            *(_MDLayer(axis, n) for _ in range(8) for axis, n in enumerate((15, 15, 3, 64), 1))
        )

    def forward(self, images: Tensor) -> Tensor:
        patches = (images / 255).unfold(2, 4, 2).unfold(3, 4, 2).flatten(4).permute(0, 2, 3, 1, 4)
        return self.head(self.blocks(self.embedding(patches)).mean((1, 2, 3)))
