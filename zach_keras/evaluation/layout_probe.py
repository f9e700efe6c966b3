"""What `probe` finds about a data set."""

import dataclasses

import numpy as np

from ..notes import Note
from .intervals import Estimate


@dataclasses.dataclass(frozen=True, eq=False)
class LayoutProbe:
    """Balanced accuracy with and without layout, with 95% intervals.

    Attributes:
        verdict: "layout" if it matters, "texture" if it does not, "unclear" if the interval
            allows both, or "unlearned" if the probe did no better than chance.
        flags: The recommended flags of `zach-keras train`.
        examples: Some intact images and their shuffled versions.
    """

    intact: Estimate
    shuffled: Estimate
    difference: Estimate
    chance: float
    images: int
    verdict: str
    flags: str
    examples: tuple[np.ndarray, np.ndarray]
    notes: tuple[Note, ...] = ()

    @property
    def conclusion(self) -> str:
        return {
            "layout": "Layout matters: the class depends on where things are.",
            "texture": "Layout matters little: local texture carries the class.",
            "unclear": "Unclear: the interval allows both a small and a real effect of layout.",
            "unlearned": "Unclear: the probe learned nothing above chance, even on intact images.",
        }[self.verdict]
