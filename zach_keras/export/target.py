"""Putting an export in its place. Only what an export writes is ever replaced."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..common import tf
from ..errors import InputError, arg
from ..files import ensure_writable, scratch_folder
from .page import MARK
from .saved_model import GRAPH

_SIGNATURES = {"litert": b"TFL3", "onnx": b"tf2onnx", "html": MARK}
"""By format, what the first bytes of an export hold."""


def check_target(out: Path, format: str, overwrite: bool) -> None:
    another = f"Choose another {arg('out')}"
    if out.suffix == ".keras":
        raise InputError(f"An export is not a .keras file. {another}.")
    if format == "html" and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A browser opens a page only if its name ends in .html. {another}.")
    if out.is_dir() and format != "savedmodel":
        raise InputError(f"{out} is a folder. Give the name of a file.")
    if out.is_dir() and not (out / GRAPH).exists() and not _holds_only_variables(out):
        raise InputError(f"{out} is a folder that holds other files. {another}.")
    if out.is_file():
        with out.open("rb") as file:
            start = file.read(64)
        if start and not (format in _SIGNATURES and _SIGNATURES[format] in start):
            raise InputError(f"{out} exists, and is not an earlier {format} export. {another}.")
    if not overwrite and (out.is_file() or (out / GRAPH).exists()):
        raise InputError(f"{out} exists. {another}, or replace it with {arg('overwrite', True)}.")
    ensure_writable(out.parent)


def _holds_only_variables(folder: Path) -> bool:
    """Whether a folder is empty, or holds an export that was killed before its last move."""
    names = (path.name for path in folder.rglob("*") if path.is_file())
    return all(name.startswith("variables.") or name == "fingerprint.pb" for name in names)


@contextlib.contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield a path to write the export at. On success, it is moved to `out`."""
    with scratch_folder(out.parent) as folder:
        try:
            yield (written := folder / f"export{out.suffix}")
        except tf.errors.OpError as error:
            reason = error.message.strip().splitlines()[0].rpartition("; ")[2][:200]
            raise InputError(f"Cannot write {out}: {reason}. Nothing was replaced.") from error
        if not out.is_dir():
            written.replace(out)
            return
        # The graph comes last: a server takes a folder without one as not yet there.
        for path in sorted(written.rglob("*"), key=lambda path: (path.name == GRAPH, path)):
            if path.is_dir():
                (out / path.relative_to(written)).mkdir(exist_ok=True)
            else:
                shutil.move(path, out / path.relative_to(written))
