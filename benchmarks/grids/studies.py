"""The rows of each ablation."""

import dataclasses
from typing import Any

Variant = tuple[dict[str, Any], dict[str, Any]]
"""Options of the model, and changes to the recipe."""


@dataclasses.dataclass(frozen=True)
class Study:
    """An ablation. Its first variant is the baseline."""

    title: str
    variants: dict[str, Variant]
    recipe: str = "paper"
    splits: tuple[str, ...] = ("val", "test")


_DEEPER = {"transformer_units": [128, 128, 64]}
_WIDER = {"transformer_units": [256, 128]}
_WIDER_HEAD = {"mlp_head_units": [256, 128]}

_PAPER_ROWS: dict[str, dict[str, dict[str, Any]]] = {
    "3": {
        "Baseline": {},
        "PS=8": {"patch_size": 8},
        "PS=32": {"patch_size": 32},
        "H=4": {"num_heads": 4},
        "Deeper TU": _DEEPER,
        "Wider TU": _WIDER,
        "Wider MLP": _WIDER_HEAD,
        "PS=8 + H=4": {"patch_size": 8, "num_heads": 4},
        "PS=32 + H=4": {"patch_size": 32, "num_heads": 4},
        "Deeper + Wider": {**_DEEPER, **_WIDER_HEAD},
        "PS=8 + Wider TU": {"patch_size": 8, **_WIDER},
        "Wider TU + H=4": {"num_heads": 4, **_WIDER},
    },
    "4": {
        "Full ZACH-ViT": {},
        "+ Positional": {"positional_embedding": True},
        "- Adaptive residuals": {"adaptive_residual": False},
        "Random shuffle": {"shuffle_patches": True},
        "[CLS] token": {"pooling": "cls"},
    },
    "5": {
        "Average pooling": {},
        "Attention pooling": {"pooling": "attention"},
        "Max pooling": {"pooling": "max"},
        "[CLS] token": {"pooling": "cls"},
    },
}
"""The rows of ZACH-ViT's Tables 3 to 5, as options of `zach_vit`."""

_TITLES = {"3": "hyperparameters", "4": "components", "5": "pooling"}

STUDIES = {
    table: Study(
        f"Table {table}, {_TITLES[table]}", {name: (options, {}) for name, options in rows.items()}
    )
    for table, rows in _PAPER_ROWS.items()
}
STUDIES["tuned"] = Study(
    "Ingredients of the tuned recipe",
    {
        "Full recipe": ({}, {}),
        "No patch whitening": ({"whitening": False}, {}),
        "With the encoder": ({"transformer_units": [96]}, {}),
        "Mean pooling alone": ({"pooling": "mean"}, {}),
        "No exposure or tint": ({}, {"exposure": 0.0, "tint": 0.0}),
        "No site changes": ({}, {"site_changes": 0.0}),
        "No standardising of each image": ({"standardising": False}, {}),
        "AdamW for Muon": ({}, {"optimizer": "adamw"}),
        "No mirrors, rotation or zoom": ({}, {"symmetry": "none"}),
        "No shifts": ({}, {"shift": 0.0}),
        "No rotation or zoom": ({}, {"rotation": 0.0, "zoom": 0.0}),
        "No label smoothing": ({}, {"label_smoothing": 0.0, "logit_scale": 1.0}),
        "No averaging over mirrors": ({}, {"average_views": False}),
        "No sharpening": ({}, {"logit_scale": 1.0}),
    },
    recipe="tuned",
    splits=("val",),
)

MDMLP_VARIANTS: dict[str, dict[str, Any]] = {
    "mdmlp-no-overlap": {"overlap": 0},
    "mdmlp-no-mdblock": {"md_block": False, "dim": 512},
    "mdmlp-neither": {"md_block": False, "dim": 512, "overlap": 0},
}
"""The MDMLP paper's Table 3. Its last row repeats MLP-Mixer's scores, so both take its width."""
