"""Notes on images that are unlike a model's training images, and on adapting to another site."""

from collections.abc import Sequence

from ..errors import counted
from .note import Note, Severity

_MOST_LISTED = 10


def group_shifted(differences: str) -> Note:
    return Note(
        "group_shifted",
        f"As a group, these images differ from the training images ({differences}).",
        "If they come from another site or scanner, test the model there with evaluate, and fit "
        "it to them with adapt and calibrate.",
        severity=Severity.WARNING,
    )


def unfamiliar_images(items: Sequence[str], total: int, are_many: bool) -> Note:
    """Each item names an image and says why it is unfamiliar."""
    more = len(items) - _MOST_LISTED
    return Note(
        "unfamiliar_images",
        f"{len(items)} of {counted(total, 'image')} {'is' if len(items) == 1 else 'are'} "
        "unfamiliar: unlike the training images, so the model's answer may mean little.",
        "Up to about 5% of its own kind of images are flagged too.",
        [*items[:_MOST_LISTED], *([f"and {more} more"] if more > 0 else [])],
        Severity.WARNING if are_many else Severity.CAUTION,
    )


def site_untested() -> Note:
    return Note(
        "site_untested",
        "The model was adapted to another site without labels, and was never tested at that site.",
        "Its scores from training do not hold there. Run evaluate or calibrate on labelled images "
        "from that site.",
        severity=Severity.WARNING,
    )


def site_tested(score: str) -> Note:
    return Note(
        "site_tested", f"At the site that the model was adapted to, evaluate found {score}."
    )


def outputs_moved() -> Note:
    return Note(
        "outputs_moved",
        "The model's outputs have moved, so a threshold no longer holds.",
        "Run calibrate again, on labelled images of this site.",
        severity=Severity.CAUTION,
    )


_REASONS = {
    "not shifted": "these images differ from the training images no more than another mix of "
    "cases would",
    "numbers": "without labels, larger or smaller values cannot be told from another scanner",
    "classes missing": "it does not find every class among these images, so their mix of cases "
    "would be taken for their scanner",
    "no batch norm": "it has no batch norm to adapt",
}


def answers_unchanged(reason: str) -> Note:
    return Note(
        "answers_unchanged",
        f"The model's answers stay as they were, since {_REASONS[reason]}.",
        "It now takes this site's images as familiar. calibrate can correct it, with labels.",
    )
