"""A model's answers for some images, and the files that hold them."""

import csv
import dataclasses
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError, arg
from ..files import PathLike, atomic, ensure_writable, write_csv


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """One row an image, a case or a volume. `embeddings` is None unless they were asked for.

    `unfamiliar` says which images are unlike the training images; None if the model cannot tell.
    """

    paths: list[str]
    labels: list[str]
    probabilities: np.ndarray
    class_names: tuple[str, ...]
    embeddings: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    unfamiliar: np.ndarray | None = None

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
            path: An existing file is replaced only if it holds earlier predictions.
            truth: Adds `true_label`.
            details: Adds `unfamiliar`: 1, 0, or blank if the model cannot tell.
            more: Further columns. One that has a class's name gets a leading underscore.
            overwrite: Replace any file.
        """
        check_predictions_path(path, overwrite, labelled=truth is not None)
        last: dict[str, Sequence[object]] = {} if truth is None else {"true_label": truth}
        header = [
            "path",
            "label",
            *class_columns(self.class_names, ["path", "label", *last]),
            *last,
        ]
        added = dict(more or {})
        if details:
            known = self.unfamiliar
            added["unfamiliar"] = [""] * len(self.paths) if known is None else (1 * known).tolist()
        for name, values in added.items():
            while name in header:
                name = f"_{name}"
            header.append(name)
            last[name] = values
        rows = (
            [self.paths[i], self.labels[i], *row, *(values[i] for values in last.values())]
            for i, row in enumerate(self.probabilities)
        )
        write_csv(path, header, rows)

    def write_embeddings(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a `.npy` array, a `.npz` that also has the paths, or a `.csv`."""
        if self.embeddings is None:
            raise InputError("These predictions were made without embeddings=True.")
        if (suffix := check_embeddings_path(path, overwrite)) == ".csv":
            header = ["path", *(f"e{index}" for index in range(self.embeddings.shape[1]))]
            write_csv(
                path, header, ([p, *e] for p, e in zip(self.paths, self.embeddings, strict=True))
            )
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


def _check_replaceable(path: Path, what: str, overwrite: bool, is_ours: Callable[[], bool]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file for the {what}.")
    ensure_writable(path.parent)
    try:
        if overwrite or not path.exists() or not path.stat().st_size or is_ours():
            return
    except (ValueError, IndexError, csv.Error, zipfile.BadZipFile):
        pass
    raise InputError(
        f"{path} exists, and does not hold earlier {what} as they were written. "
        f"Choose another file, or replace it with {arg('overwrite', True)}."
    )


def _by_a_rule(chosen: Sequence[str], names: Sequence[str], values: np.ndarray) -> bool:
    """Whether some task's rule picks these labels from these probabilities."""
    if not np.allclose(values.sum(axis=1), 1, atol=1e-3):
        called = np.array([[name in text.split("|") for name in names] for text in chosen])
        lowest, highest = np.where(called, values, 2).min(0), np.where(called, -1, values).max(0)
        known = set("|".join(chosen).split("|")) <= {"", *names}
        return known and 0 <= values.min() <= values.max() <= 1 and (lowest > highest).all()
    picks = values.argmax(axis=1), np.rint(values @ np.arange(len(names))).astype(int)
    # A threshold may choose the less probable of two classes.
    return len(names) == 2 or any(list(chosen) == [names[i] for i in some] for some in picks)


def check_predictions_path(path: PathLike, overwrite: bool, labelled: bool = False) -> None:
    """Earlier predictions that were edited, or given more columns, are the user's own work."""
    added = {"unfamiliar", *(("true_label", "patient", "fold") if labelled else ())}

    def is_ours() -> bool:
        with open(path, newline="", encoding="utf-8") as file:
            header, *rows = csv.reader(file)
        classes = [i for i, name in enumerate(header) if i > 1 and name not in added]
        values = np.array([[float(row[i]) for i in classes] for row in rows], ndmin=2)
        names = [header[i].removeprefix("p(").removesuffix(")") for i in classes]
        chosen = [row[1].removesuffix(")") for row in rows]
        is_soft = not np.isin([row[i] for row in rows for i in classes], ("0", "1")).any()
        return header[:2] == ["path", "label"] and is_soft and _by_a_rule(chosen, names, values)

    _check_replaceable(Path(path), "predictions", overwrite, is_ours)


def check_embeddings_path(path: PathLike, overwrite: bool) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".npy", ".npz", ".csv"):
        raise InputError(f"Embeddings are written as .npy, .npz or .csv, not as {path}.")

    def is_ours() -> bool:
        if suffix == ".csv":
            with open(path, newline="", encoding="utf-8") as file:
                header = next(csv.reader(file))
            return header == ["path", *(f"e{index}" for index in range(max(1, len(header) - 1)))]
        if suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return sorted(archive.namelist()) == ["embeddings.npy", "paths.npy"]
        stored = np.load(path, mmap_mode="r")
        return stored.ndim == 2 and stored.dtype == "float32" and bool((stored[:100] % 1).any())

    _check_replaceable(Path(path), "embeddings", overwrite, is_ours)
    return suffix
