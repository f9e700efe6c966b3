"""What `train` prints: a few short lines before and after training. The report has the rest."""

import textwrap
from collections.abc import Iterable

from ..data.summary import Inspection
from ..errors import counted
from ..evaluation.metrics import TITLES
from ..notes import Note, by_severity
from .model_report import Report

WIDTH = 100
_TOPIC_WIDTH = 15
_TOPICS_LEFT_OUT = ("Columns' AUC", "Files", "Sizes")
_LINES_OF_A_TOPIC = {"Read with": 2}
"""Other topics get one line. This one holds the guesses, which a user must be able to check."""


def data_lines(inspection: Inspection) -> list[str]:
    """Say how the data was understood."""
    lines = []
    for topic, text in inspection.facts(whole=True).items():
        if topic not in _TOPICS_LEFT_OUT:
            lines += textwrap.wrap(
                text,
                WIDTH,
                initial_indent=f"{topic + ':':{_TOPIC_WIDTH}}",
                subsequent_indent=" " * _TOPIC_WIDTH,
                max_lines=_LINES_OF_A_TOPIC.get(topic, 1),
                placeholder=" ...",
            )
    return lines


def note_lines(notes: Iterable[Note], most: int) -> list[str]:
    """Sum up the gravest notes in at most so many lines. A further line counts those left out."""
    ranked = by_severity(dict.fromkeys(notes))
    lines: list[str] = []
    for shown, note in enumerate(ranked):
        wrapped = textwrap.wrap(note.headline, WIDTH, max_lines=most, placeholder=" ...")
        if len(lines) + len(wrapped) > most:
            return [*lines, f"The report has {counted(len(ranked) - shown, 'more note')}."]
        lines += wrapped
    return lines


def result_lines(report: Report, with_rule: bool) -> list[str]:
    """State the result, the weakest class or site, the baseline's score, and perhaps the rule."""
    paragraphs = report.findings()
    if report.baseline and not report.by_site:
        name = report.sections.comparable_score()
        baseline = f"a linear baseline has {report.baseline.scores[name].value:.3f}"
        paragraphs.append(f"{TITLES[name]} {report.scores[name]}; {baseline}.")
    if with_rule:
        paragraphs.append(" ".join(report.rule))
    return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, WIDTH)]
