"""Uploaded files, read by `predict`'s own code."""

import contextlib
import os
import tempfile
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


@contextlib.contextmanager
def read_uploads(
    signature: Signature, uploads: Sequence[Upload], cells: dict[str, str]
) -> Iterator[tuple[Inputs, str]]:
    """Yield the inputs, and the start of their paths. The files are deleted afterwards.

    The files of one request make one case or series. `cells` are covariates, and a mask is
    the file in the field of the model's mask column.
    """
    with tempfile.TemporaryDirectory() as folder:
        prefix, paths, row = os.path.join(folder, ""), list[Path](), dict(cells)
        for field, name, content in uploads:
            path = Path(
                folder, PureWindowsPath(name.replace("\0", "")).name[-60:].lstrip(".") or "image"
            )
            if path.suffix.lower() in SUFFIXES:  # It could name any file of this machine.
                raise InputError(f"{path.name} is a table. Send the images themselves.")
            path = path.with_name(f"{len(paths)}-{path.name}") if path.exists() else path
            path.write_bytes(content)
            paths += [path] if field != signature.decoding.mask_column else []
            row |= {field: str(path)} if field == signature.decoding.mask_column else {}
        if not paths:
            raise InputError("Send one or more files, as multipart/form-data.")
        table = [{**row, "path": str(path)} for path in paths]
        source = pd.DataFrame(table) if row else paths if signature.kind.axes == 2 else folder
        reading = Reading.of(
            {
                "case_by": "folder" if signature.kind.joins_files else None,
                "path_column": "path" if row else None,
            }
        )
        try:
            yield load_inputs(source, signature.decoding, reading, signature.known_classes), prefix
        except InputError as error:
            raise InputError(str(error).replace(prefix, "")) from None
