"""Replacing an output file only if we wrote it and nobody has changed it since.

The proof is the file's checksum, kept in the user's cache folder under a hash of its path. Without
that entry, as on another machine, the file counts as the user's own.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .errors import InputError, arg
from .files import PathLike, checksum, ensure_writable, write_text


def _receipt(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_cache_path("zach-keras") / "written" / name


def is_replaceable(path: Path) -> bool:
    """Whether nothing would be lost: the file is absent, empty, or just as we wrote it."""
    if not path.exists():
        return True
    try:
        return not path.stat().st_size or _receipt(path).read_text() == checksum(path, "sha256")
    except OSError:
        return False


def check_replaceable(path: PathLike, overwrite: bool) -> None:
    """Raise now what `replacing` would raise after the work."""
    if (path := Path(path)).is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    ensure_writable(path.parent)
    if not overwrite and not is_replaceable(path):
        raise InputError(
            f"{path} exists, and has been edited or was not written here by zach-keras. "
            f"Write elsewhere, or replace it with {arg('overwrite', True)}."
        )


@contextlib.contextmanager
def replacing(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Yield the path if it may be written, and then remember what was written there."""
    check_replaceable(path := Path(path), overwrite)
    yield path
    with contextlib.suppress(OSError):  # Without a cache, the next call asks for `overwrite`.
        write_text(_receipt(path), checksum(path, "sha256"))
