"""`review.html`: one offline page on which a person corrects and adds labels.

The page holds the whole manifest, and saves it again with the person's labels filled in.
"""

import base64
import dataclasses
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from ..decoding.pixels import as_pillow
from ..files import write_text
from ..notes import Note
from ..sources.findings import as_cell
from ..sources.manifest import ABSENT
from ..tasks import Task


def _likeliest(task: Task, outputs: np.ndarray) -> str:
    columns = np.argsort(-outputs, kind="stable")[:3]
    shown = (n for n in columns if n == columns[0] or outputs[n] >= _LEAST_SHOWN)
    return ", ".join(f"{task.names[column]} {outputs[column]:.0%}" for column in shown)


class Editor(NamedTuple):
    """The kind of controls with which the page's script edits a label, and an answer in words."""

    controls: str
    describe: Callable[[Task, np.ndarray], str]


EDITORS = {
    "multiclass": Editor("class", _likeliest),
    "ordinal": Editor("class", _likeliest),
    "multilabel": Editor("findings", _likeliest),
    "regression": Editor("number", lambda task, outputs: f"{outputs[0]:.4g}"),
}

_LEAST_SHOWN = 0.1
_LOSSLESS_PIXELS = 128**2
"""Larger pictures are stored as JPEG, which keeps a page of 500 to about 20 MB."""
_CARD_HEIGHT_REM = 9.5


def in_words(task: Task, outputs: np.ndarray) -> list[str]:
    """Describe each row of outputs for a person who has asked for the model's answer."""
    return [EDITORS[task.name].describe(task, row) for row in outputs]


@dataclasses.dataclass(frozen=True)
class Card:
    """One image, case or volume on the page.

    Attributes:
        id: Identifies it in the work that the browser keeps.
        name: The caption, such as its path and its site.
        picture: A flat uint8 image.
        label: The row's label as the manifest spells it, or a blank.
        answer: The model's answer in words, which the page hides until it is asked for.
        rows: The rows of the manifest that its label goes into.
        marks: By column, the other cells that those rows get when a person gives it a label.
    """

    id: str
    name: str
    picture: np.ndarray
    label: str
    answer: str
    rows: Sequence[int]
    marks: Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class ReviewPage:
    """All that the page shows and saves.

    Attributes:
        manifest: The table of text that the page saves.
        suspects: The labels to check, from the most doubtful.
        unlabelled: The images to label, from the most useful.
        command: The command that trains on the saved file.
        storage_key: The name under which the browser keeps unsaved work.
    """

    title: str
    task: Task
    noun: str
    manifest: pd.DataFrame
    suspects: Sequence[Card]
    unlabelled: Sequence[Card]
    command: str
    storage_key: str
    notes: Sequence[Note] = ()

    def write(self, path: Path) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
        )
        shapes = [card.picture.shape for card in (*self.suspects, *self.unlabelled)] or [(1, 1)]
        shape = float(np.clip(np.median([sides[1] / sides[0] for sides in shapes]), 0.75, 3))
        text = environment.get_template("review.html").render(
            title=self.title,
            noun=self.noun,
            command=self.command,
            notes=self.notes,
            lists=self._lists(),
            data=self._data(),
            card_shape=round(shape, 2),
            card_width=round(_CARD_HEIGHT_REM * max(1, 0.75 * shape), 1),
        )
        write_text(path, text)

    def _lists(self) -> list[dict[str, Any]]:
        check = (
            f"A model that had not seen these {self.noun}s disagrees with their labels, most "
            "strongly at the top. Many are only hard: change a label only if you are sure."
            if self.suspects
            else "There is no label left that the model disagrees with."
        )
        label = (
            f"The model is least sure of these {self.noun}s. Start at the top, and stop when you "
            "like. They will be trained on, and never tested."
            if self.unlabelled
            else f"There are no unlabelled {self.noun}s to offer. Name their folder after the "
            "run, or list them in your table with a blank label."
        )
        return [
            {"key": "check", "title": "Labels to check", "text": check, "cards": self.suspects},
            {"key": "next", "title": "To label next", "text": label, "cards": self.unlabelled},
        ]

    def _data(self) -> dict[str, Any]:
        items = [
            {**vars(card), "list": one["key"], "picture": _data_uri(card.picture)}
            for one in self._lists()
            for card in one["cards"]
        ]
        return {
            "editor": EDITORS[self.task.name].controls,
            "names": self.task.names,
            "noFinding": as_cell([ABSENT] * self.task.width, self.task.names),
            "storageKey": self.storage_key,
            "header": list(self.manifest.columns),
            "rows": self.manifest.to_numpy().tolist(),
            "items": items,
        }


def _data_uri(picture: np.ndarray) -> str:
    kind = "png" if picture.shape[0] * picture.shape[1] <= _LOSSLESS_PIXELS else "jpeg"
    buffer = io.BytesIO()
    as_pillow(picture).save(buffer, kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
