"""A model's answers for some images, and the files that hold them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, atomic, write_csv
from ..notes import Note
from ..outputs import replacing
from ..tasks import Task
from .answers import answers_of


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """One row an image, a case or a volume.

    Attributes:
        outputs, decisions: The model's, and what its rule makes of them.
        embeddings: None unless they were asked for.
        unfamiliar: Which images are unlike the training images; None if the model cannot tell.
        columns: The other columns of the table that listed the images, as text.
        reasons: Why each image is unfamiliar.
        shift: How all differ from the training images as a group, if they do.
        masks: The file of each row's region, which tells two regions of one image apart.
    """

    paths: list[str]
    task: Task
    outputs: np.ndarray
    decisions: np.ndarray
    embeddings: np.ndarray | None = None
    notes: tuple[Note, ...] = ()
    unfamiliar: np.ndarray | None = None
    columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    reasons: Sequence[str] = ()
    shift: str | None = None
    masks: Sequence[str] = ()

    @property
    def labels(self) -> list[str]:
        return self.task.texts(self.decisions)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.task.names

    @property
    def probabilities(self) -> np.ndarray:
        return self._named("probabilities")

    @property
    def values(self) -> np.ndarray:
        return self._named("value")

    @property
    def low(self) -> np.ndarray:
        return self._named("low")

    @property
    def high(self) -> np.ndarray:
        return self._named("high")

    def tally(self) -> str:
        """Sum up the decisions in one line."""
        return answers_of(self.task).tally(self.decisions)

    def _named(self, name: str) -> np.ndarray:
        if name not in (named := answers_of(self.task).named(self.outputs)):
            raise AttributeError(f"A {self.task.name} model gives {', '.join(named)}: no {name}.")
        return named[name]

    def write_csv(
        self,
        path: PathLike,
        truth: Sequence[str] | None = None,
        *,
        details: bool = False,
        more: Mapping[str, Sequence[object]] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the path, the task's columns, any columns that are asked for, and last any `mask`.

        Args:
            path: An existing file is replaced only if we wrote it and it is unchanged.
            truth: Adds the true labels.
            details: Adds `unfamiliar`: 1, 0, or blank if the model cannot tell. Then `columns`.
            more: Further columns. One that has an earlier one's name gets a leading underscore.
            overwrite: Replace any file.
        """
        answers = answers_of(self.task)
        true = {} if truth is None else {answers.truth_column: truth}
        predicted = answers.columns(self.outputs, self.decisions, ["path", *true])
        columns: dict[str, Any] = {"path": self.paths, **dict(predicted), **true}
        added = list((more or {}).items())
        if details:
            known = self.unfamiliar
            flags = [""] * len(self.paths) if known is None else (1 * known).tolist()
            added += [("unfamiliar", flags), *self.columns.items()]
        if any(self.masks):
            added.append(("mask", self.masks))
        for name, values in added:
            while name in columns:
                name = f"_{name}"
            columns[name] = values
        with replacing(path, overwrite):
            write_csv(path, list(columns), zip(*columns.values(), strict=True))

    def write_embeddings(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a `.npy` array, a `.npz` that also has the paths, or a `.csv`."""
        if self.embeddings is None:
            raise InputError("These predictions were made without embeddings=True.")
        suffix = embeddings_suffix(path)
        with replacing(path, overwrite):
            if suffix == ".csv":
                header = ["path", *(f"e{index}" for index in range(self.embeddings.shape[1]))]
                rows = zip(self.paths, self.embeddings, strict=True)
                write_csv(path, header, ([name, *values] for name, values in rows))
                return
            with atomic(path) as temporary, temporary.open("wb") as file:
                if suffix == ".npy":
                    np.save(file, self.embeddings)
                else:
                    np.savez(file, paths=self.paths, embeddings=self.embeddings)


def embeddings_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".npy", ".npz", ".csv"):
        raise InputError(f"Embeddings are written as .npy, .npz or .csv, not as {path}.")
    return suffix
