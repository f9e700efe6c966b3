"""What is timed, and against whom."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Work:
    model: str
    shape: tuple[int, int, int]
    classes: int
    recipe: str | None
    rivals: tuple[str, ...]
    batch: int = 16

    @property
    def images(self) -> dict[str, int]:
        """The number of images in one unit of each job. A model without a recipe is frozen."""
        if self.recipe is None:
            return {"predict": self.batch}
        return {"train": self.batch, "predict": 16 * self.batch}


TORCH = ("torch", "compiled")
WORKS = (
    Work("zach-vit", (28, 28, 3), 8, "paper", ("stock", *TORCH)),
    Work("mdmlp", (32, 32, 3), 10, "mdmlp", TORCH),
    Work("compact-cnn", (28, 28, 3), 8, "tuned", (*TORCH, "onnx"), 32),
    Work("compact-cnn", (112, 112, 3), 8, "tuned", (*TORCH, "onnx"), 32),
    Work("dinov2-small", (224, 224, 3), 8, None, TORCH),
)
MODELS = tuple(dict.fromkeys(work.model for work in WORKS))
