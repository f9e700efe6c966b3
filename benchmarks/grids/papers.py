"""The papers' numbers, quoted: ZACH-ViT (arXiv 2602.17929) and MDMLP (arXiv 2205.14477)."""

Score = tuple[float, float]
"""A mean and a standard deviation over five seeds."""

DATASETS = {
    "bloodmnist": 1,
    "pathmnist": 2,
    "breastmnist": 3,
    "pneumoniamnist": 3,
    "dermamnist": 4,
    "octmnist": 5,
    "organamnist": 5,
}
"""ZACH-ViT's seven sets, with the 1-5 strength of spatial structure that its authors assign."""

SCRATCH_MODELS = ("zach-vit", "abmil", "cnn-abmil", "minimal-vit", "transmil")

TABLE_2: dict[str, tuple[Score, ...]] = {
    "bloodmnist": ((0.600, 0.071), (0.211, 0.050), (0.125, 0.067), (0.515, 0.086), (0.538, 0.065)),
    "pathmnist": ((0.578, 0.041), (0.291, 0.084), (0.239, 0.028), (0.443, 0.061), (0.577, 0.048)),
    "breastmnist": ((0.577, 0.018), (0.526, 0.058), (0.532, 0.072), (0.572, 0.014), (0.599, 0.027)),
    "pneumoniamnist": (
        *((0.707, 0.017), (0.688, 0.026), (0.711, 0.042), (0.607, 0.027), (0.674, 0.019)),
    ),
    "dermamnist": ((0.293, 0.029), (0.216, 0.023), (0.062, 0.058), (0.241, 0.033), (0.283, 0.024)),
    "octmnist": ((0.239, 0.056), (0.192, 0.059), (0.179, 0.016), (0.196, 0.069), (0.258, 0.053)),
    "organamnist": ((0.416, 0.037), (0.262, 0.023), (0.183, 0.055), (0.455, 0.029), (0.470, 0.057)),
}
"""Macro-F1, or AUC@0.5 on the binary sets, at 50 images a class, in `SCRATCH_MODELS` order."""

FULLER_RECIPE, FULLER_SIDE = "best-epoch", 224
FULLER_PROTOCOL = {
    23: dict(zip(DATASETS, (0.680, 0.494, 0.565, 0.719, 0.316, 0.232, 0.440), strict=True)),
    47: dict(zip(DATASETS, (0.804, 0.607, 0.598, 0.738, 0.369, 0.263, 0.498), strict=True)),
}
"""ZACH-ViT's macro-F1 by epochs, from Angelakis, "Towards Democratising Low-Data Medical Image
Classification", 2026."""

TABLE_1 = {
    "abmil": 0.09,
    "zach-vit": 0.25,
    "transmil": 0.26,
    "minimal-vit": 0.62,
    "cnn-abmil": 1.12,
    "mobilenet-v2": 2.39,
    "efficientnet-b0": 4.17,
    "densenet121": 7.09,
    "inception-v3": 22.03,
    "resnet50": 23.80,
    "deit-small": 21.67,
    "swin-tiny": 27.52,
    "vit-b16": 85.80,
    "mambaout-tiny": 24.24,
    "convnext-tiny": 27.92,
}
"""Millions of trainable parameters, with one output."""

ABLATIONS: dict[str, dict[str, tuple[Score, ...]]] = {
    "3": {
        "bloodmnist": (
            *((0.561, 0.051), (0.609, 0.038), (0.457, 0.034), (0.579, 0.039)),
            *((0.497, 0.095), (0.638, 0.036), (0.599, 0.036), (0.599, 0.031)),
            *((0.435, 0.026), (0.552, 0.036), (0.684, 0.088), (0.630, 0.048)),
        )
    },
    "4": {
        "bloodmnist": (
            *((0.605, 0.029), (0.568, 0.073), (0.612, 0.060), (0.573, 0.055), (0.512, 0.088)),
        ),
        "pathmnist": (
            *((0.554, 0.026), (0.565, 0.038), (0.550, 0.009), (0.527, 0.016), (0.356, 0.033)),
        ),
        "octmnist": (
            *((0.245, 0.015), (0.250, 0.021), (0.223, 0.030), (0.246, 0.018), (0.129, 0.008)),
        ),
    },
    "5": {
        "bloodmnist": ((0.605, 0.029), (0.584, 0.039), (0.551, 0.080), (0.471, 0.089)),
        "pathmnist": ((0.554, 0.039), (0.557, 0.039), (0.425, 0.065), (0.369, 0.111)),
        "octmnist": ((0.245, 0.040), (0.249, 0.023), (0.189, 0.049), (0.107, 0.009)),
    },
}
"""Test macro-F1, by table, in the order of the rows in `studies.py`."""

MDMLP_DATASETS = ("cifar10", "cifar100", "flowers102", "food101")

MDMLP_SIZES: dict[str, dict[int, tuple[float, float]]] = {
    "resnet20": {32: (0.27, 0.04), 224: (0.28, 2.03)},
    "vit-tiny": {32: (2.69, 0.19), 224: (2.85, 0.94)},
    "as-mlp": {32: (26.20, 0.33), 224: (26.30, 1.33)},
    "gmlp": {32: (4.61, 0.34), 224: (6.54, 1.93)},
    "resmlp": {32: (14.30, 0.93), 224: (14.99, 1.23)},
    "vip": {32: (29.30, 1.17), 224: (30.22, 1.76)},
    "mlp-mixer": {32: (17.10, 1.21), 224: (18.20, 4.92)},
    "mdmlp": {32: (0.30, 0.28), 224: (0.41, 1.59)},
}
"""MDMLP's Tables 1 and 2, by image side: millions of parameters, and G multiply-accumulates."""

MDMLP_ACCURACY: dict[str, tuple[float, ...]] = {
    "resnet20": (91.99, 67.39, 57.94, 74.91),
    "vit-tiny": (86.57, 60.43, 50.69, 66.41),
    "as-mlp": (87.30, 65.16, 48.92, 74.92),
    "gmlp": (86.79, 61.60, 47.35, 73.56),
    "resmlp": (86.52, 61.40, 45.00, 68.40),
    "vip": (88.97, 70.51, 42.16, 69.91),
    "mlp-mixer": (85.45, 55.06, 49.41, 61.86),
    "s-fc": (85.19, 59.56),
    "mdmlp": (90.90, 64.22, 60.39, 77.85),
    "mdmlp-no-overlap": (88.87, 60.95),
    "mdmlp-no-mdblock": (87.09, 57.08),
    "mdmlp-neither": (85.45, 55.06),
}
"""MDMLP's Tables 1 to 3, in per cent, in the order of `MDMLP_DATASETS`."""


def shown(score: Score | None) -> str:
    return f"{score[0]:.3f} ± {score[1]:.3f}" if score else ""


def table_2(dataset: str, model: str) -> Score | None:
    """Give the paper's score for a model. Our own two are set against ZACH-ViT's."""
    row = dict(zip(SCRATCH_MODELS, TABLE_2.get(dataset, ()), strict=False))
    return row.get("zach-vit" if model in ("compact-cnn", "zach-vit-plus") else model)
