"""Notes on what a recipe's rules chose."""

from collections.abc import Mapping

from .note import Note, Severity

_SPARED = {
    "orientation": ("which way round they are", "some mirrors are not used"),
    "brightness": ("brightness", "tone is neither varied nor standardised"),
    "contrast": ("contrast", "tone is neither varied nor standardised"),
    "colour": ("colour", "tone is neither varied nor standardised"),
    "background": ("the background's tone", "tone is neither varied nor standardised"),
    "sharpness": ("sharpness or grain", "detail is neither varied nor standardised"),
    "blocks": ("blocks, as JPEG leaves them", "images are neither moved nor blurred"),
    "marks": ("pure white or black areas", "no boxes are drawn"),
    "size": ("size", "images are not zoomed"),
    "position": ("position", "images are not shifted"),
    "angle": ("angle", "images are not rotated"),
    "frames": ("their margins", "frames are neither added nor trimmed"),
}
"""For each cue, its name in a sentence, and what sparing it means."""


def cues_spared(spared: Mapping[str, tuple[str, str]]) -> Note:
    """`spared` has, for each cue, the names of two classes that differ by it."""
    cues_by_pair: dict[tuple[str, str], list[str]] = {}
    for cue, pair in spared.items():
        cues_by_pair.setdefault(pair, []).append(_SPARED[cue][0])
    evidence = " ".join(
        f"Images of {first!r} and {second!r} differ in {_joined(cues)}."
        for (first, second), cues in cues_by_pair.items()
    )
    steps = list(dict.fromkeys(_SPARED[cue][1] for cue in spared))
    return Note(
        "cues_spared",
        f"Training spares what tells the labels apart: {'; '.join(steps)}.",
        f"{evidence} If a scanner or a site causes that, the model will fail elsewhere.",
        severity=Severity.CAUTION,
    )


def bare_network() -> Note:
    return Note(
        "bare_network",
        "This is a network in training, without the linear heads and the calibration that "
        "setup.finish() adds.",
        "Its probabilities are not risks, and the finished model may score higher.",
        severity=Severity.CAUTION,
    )


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
