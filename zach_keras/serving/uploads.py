"""Uploaded files, read by `predict`'s own code."""

import contextlib
import functools
import os
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import pandas as pd

from ..data.unlabelled import Inputs, load_inputs
from ..errors import InputError
from ..models.signature import Signature
from ..sources.cells import SUFFIXES
from ..sources.listing import Reading


class Upload(NamedTuple):
    field: str
    name: str
    content: bytes


@functools.cache
def _folder_of(thread: int) -> tempfile.TemporaryDirectory:
    """Making and removing one for each request would cost as much as decoding its file."""
    return tempfile.TemporaryDirectory()


@contextlib.contextmanager
def read_uploads(
    signature: Signature, uploads: Sequence[Upload], cells: dict[str, str]
) -> Iterator[tuple[Inputs, str]]:
    """Yield the inputs, and the start of their paths. The files are deleted afterwards.

    The files of one request make one case or series. `cells` are covariates, and a mask is
    the file in the field of the model's mask column.
    """
    folder, kind = Path(_folder_of(threading.get_ident()).name), signature.kind
    prefix, paths, row = os.path.join(folder, ""), list[Path](), dict(cells)
    try:
        for field, name, content in uploads:
            name = PureWindowsPath(name.replace("\0", "")).name[-60:].lstrip(".") or "image"
            if Path(name).suffix.lower() in SUFFIXES:  # It could name any file of this machine.
                raise InputError(f"{name} is a table. Send the images themselves.")
            while (path := folder / name).exists():
                name = f"{len(paths)}-{name}"
            path.write_bytes(content)
            if field == signature.decoding.mask_column:
                row[field] = str(path)
            else:
                paths.append(path)
        if not paths:
            raise InputError("Send one or more files, as multipart/form-data.")
        table = [{**row, "path": str(path)} for path in paths]
        source = pd.DataFrame(table) if row else paths if kind.axes == 2 else folder
        reading = Reading.of({"case_by": "folder"} if kind.joins_files else {})
        yield load_inputs(source, signature.decoding, reading, signature.known_classes), prefix
    except InputError as error:
        raise InputError(str(error).replace(prefix, "")) from None
    finally:
        for path in folder.iterdir():
            path.unlink()
