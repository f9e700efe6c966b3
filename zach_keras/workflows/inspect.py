"""Showing what was understood of a data set, before any time goes into training."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..data.loading import load_for_training
from ..data.summary import Inspection
from ..decoding.rule import USUAL_SIDE, Area, as_size
from ..files import PathLike, write_json
from ..outputs import check_replaceable, replacing
from ..reporting.inspection_page import write_inspection
from ..sources import manifest_file


def inspect(
    data: Any,
    out: PathLike | None = None,
    *,
    image_size: Any = None,
    overwrite: bool = False,
    **load_options: Any,
) -> Inspection:
    """Read data as `train` would, and describe it: classes, splits, patients, copies and notes.

    Args:
        data: Anything that `load_dataset` takes.
        out: A folder for `inspection.html`, `inspection.json` and `manifest.csv`.
        image_size: The size that images are resized to, as for `train`.
        overwrite: Replace those files even if they have been edited.
        **load_options: The options of `load_dataset`.

    Example:
        >>> zk.inspect((images, labels)).classes
        {'0': 8, '1': 8, '2': 8}
    """
    names = ["inspection.html", "inspection.json", manifest_file.NAME]
    files = [] if out is None else [Path(out, name) for name in names]
    # A corrected manifest may be inspected where it lies. It is then left as it is.
    if (
        files
        and isinstance(data, str | os.PathLike)
        and Path(data).resolve() == files[-1].resolve()
    ):
        files.pop()
    for file in files:
        check_replaceable(file, overwrite)
    size = as_size(image_size) or Area(USUAL_SIDE)
    inspection = Inspection(load_for_training(data, size, **load_options))
    writers: list[Callable[[Path], None]] = [
        lambda path: write_inspection(path, inspection),
        lambda path: write_json(path, inspection.as_dict()),
        lambda path: manifest_file.write_manifest(path, inspection.manifest),
    ]
    for file, write in zip(files, writers, strict=False):
        with replacing(file, overwrite):
            write(file)
    return inspection
