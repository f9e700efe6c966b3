"""Writing files so that a kill or a full disk leaves the old version or the new one."""

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from .errors import InputError

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

FORMULA = r"(?![+-](\d+(\.\d+)?)?\Z)(\s*[=+\-@]|[\t\r])"
"""How a cell starts that a spreadsheet would run. A signed number, or a sign alone, is none."""


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix; on success, move the file there to `path`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Remove what `atomic` left in a folder when its process was killed. Hold the folder's lock."""
    for path in filter(Path.is_file, folder.glob(".partial-*")):
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder for work in progress. Those of killed processes, with free locks, are removed."""
    for stale in filter(Path.is_dir, parent.glob(".partial-" + "[0-9a-f]" * 12)):
        with contextlib.suppress(Timeout, OSError):
            FileLock(stale / ".lock").acquire(timeout=0).lock.release()
            shutil.rmtree(stale)
    folder = parent / f".partial-{uuid.uuid4().hex[:12]}"
    try:
        with FileLock(ensure_writable(folder) / ".lock"):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def ensure_writable(folder: PathLike) -> Path:
    """Create a folder and prove that files can be written in it."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"0")
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another output folder."
        ) from error
    return folder


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def as_text(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write UTF-8 CSV in which no cell can become a formula."""
    with (
        atomic(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def read_csv(path: PathLike) -> "pd.DataFrame":
    """Read a file that `write_csv` wrote as text, without the apostrophes that it added."""
    import pandas as pd  # The command line imports this module before it needs pandas.

    def text(cell: str) -> str:
        return cell[1:] if cell[:1] == "'" and re.match(FORMULA, cell[1:]) else cell

    table = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    return table.map(text).rename(columns=text)


def model_file(source: PathLike) -> Path:
    """Give the model's file in a run's folder, and any other path as it is."""
    return Path(source, "model.keras") if Path(source).is_dir() else Path(source)


def checksum(path: PathLike, algorithm: str = "md5") -> str:
    """The hex digest of a file. MD5 is the default because MedMNIST publishes MD5."""
    with open(path, "rb") as file:
        return hashlib.file_digest(
            file, lambda: hashlib.new(algorithm, usedforsecurity=False)
        ).hexdigest()


def digest(settings: Mapping[str, Any]) -> str:
    """A short name for JSON values."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]
