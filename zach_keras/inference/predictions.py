"""A model's answers for some images, and the files that hold them."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike, atomic, write_csv
from ..outputs import replacing


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """One row an image, a case or a volume. `embeddings` is None unless they were asked for.

    `unfamiliar` says which images are unlike the training images; None if the model cannot tell.
    `columns` are the other columns of the table that listed the images, as text.
    `reasons` say why each image is unfamiliar, and `shift` how all differ as a group, if they do.
    """

    paths: list[str]
    labels: list[str]
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    embeddings: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    unfamiliar: np.ndarray | None = None
    columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    reasons: Sequence[str] = ()
    shift: str | None = None

    def write_csv(
        self,
        path: PathLike,
        truth: Sequence[str] | None = None,
        *,
        details: bool = False,
        more: Mapping[str, Sequence[object]] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Columns: path, label, one for each class, and then any that are asked for.

        Args:
            path: An existing file is replaced only if we wrote it and it is unchanged.
            truth: Adds `true_label`.
            details: Adds `unfamiliar`: 1, 0, or blank if the model cannot tell. Then `columns`.
            more: Further columns. One that has an earlier one's name gets a leading underscore.
            overwrite: Replace any file.
        """
        last: dict[str, Sequence[object]] = {} if truth is None else {"true_label": truth}
        header = [
            "path",
            "label",
            *class_columns(self.class_names, ["path", "label", *last]),
            *last,
        ]
        added = list((more or {}).items())
        if details:
            known = self.unfamiliar
            flags = [""] * len(self.paths) if known is None else (1 * known).tolist()
            added += [("unfamiliar", flags), *self.columns.items()]
        for name, values in added:
            while name in header:
                name = f"_{name}"
            header.append(name)
            last[name] = values
        rows = (
            [self.paths[i], self.labels[i], *row, *(values[i] for values in last.values())]
            for i, row in enumerate(self.probabilities)
        )
        with replacing(path, overwrite):
            write_csv(path, header, rows)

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


def class_columns(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """A class whose name another column has, such as `label`, becomes `p(label)`."""
    columns = []
    for name in names:
        column = name
        while column in taken or (column != name and column in names):
            column = f"p({column})"
        columns.append(column)
    return columns


def embeddings_suffix(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".npy", ".npz", ".csv"):
        raise InputError(f"Embeddings are written as .npy, .npz or .csv, not as {path}.")
    return suffix
