"""Notes on how files became pixels, and on pixels that look wrong."""

from collections.abc import Sequence

from ..errors import counted
from .note import Note, Severity

DEPTH_CODES = ("deep_images", "outside_window", "other_bit_depth")
"""The codes of the notes that depend on the window, and lapse when files are read by another."""


def skipped_images(faults: Sequence[str]) -> Note:
    summary = f"Skipped {counted(len(faults), 'image')} that cannot be used."
    return Note("skipped_images", summary, items=faults, severity=Severity.CAUTION)


def decoder_remark(remark: str, paths: Sequence[object], total: int) -> Note:
    return Note("decoder_remark", f"{len(paths)} of {total} images {remark}.", items=paths)


def deep_images(count: int, total: int, window: Sequence[float] | None) -> Note:
    return Note(
        "deep_images",
        f"{count} of {total} images have more than 8 bits.",
        f"Values from {window[0]:g} to {window[1]:g} became 0-255."
        if window
        else "Each was scaled to 0-255 on its own.",
    )


def outside_window(paths: Sequence[object], total: int) -> Note:
    return Note(
        "outside_window",
        f"{len(paths)} of {total} images are nearly flat in the window for more than 8 bits, or "
        "mostly outside it.",
        items=paths,
        severity=Severity.WARNING,
    )


def other_bit_depth(paths: Sequence[object], total: int, model_is_deep: bool) -> Note:
    theirs, ours = ("8 bits", "more") if model_is_deep else ("more than 8 bits", "8")
    return Note(
        "other_bit_depth",
        f"{len(paths)} of {total} images have {theirs}, and the training images have {ours}.",
        "Their range of brightness may mean something else, and the model's answers may be wrong. "
        "Use files of the training images' depth.",
        paths,
        Severity.WARNING,
    )


def blank_images(names: Sequence[object]) -> Note:
    verb = "is" if len(names) == 1 else "are"
    return Note(
        "blank_images",
        f"{counted(len(names), 'image')} {verb} all one colour once decoded.",
        items=names,
        severity=Severity.CAUTION,
    )


def far_from_training_levels(names: Sequence[object], total: int, are_many: bool) -> Note:
    return Note(
        "far_from_training_levels",
        f"In {len(names)} of {counted(total, 'image')}, the brightness or the contrast is far from "
        "the range that the model was trained on.",
        "Do not trust its answers for them.",
        names,
        Severity.WARNING if are_many else Severity.CAUTION,
    )


def pixels_rescaled() -> Note:
    return Note("pixels_rescaled", "The pixels run from 0 to 1, and were multiplied by 255.")
