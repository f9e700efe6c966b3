"""Showing what was understood of a data set, before any time goes into training."""

from pathlib import Path
from typing import Any

from ..data.loading import load_for_training
from ..data.summary import Inspection
from ..decoding.rule import USUAL_SIDE, Area, as_size
from ..files import PathLike, write_json
from ..outputs import check_replaceable, replacing
from ..reporting.inspection_page import write_inspection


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
        out: A folder for `inspection.html` and `inspection.json`.
        image_size: As for `train`.
        overwrite: Replace those files even if they have been edited.
        **load_options: For `load_dataset`.

    Example:
        >>> zk.inspect((images, labels)).classes
        {'0': 8, '1': 8, '2': 8}
    """
    files = [] if out is None else [Path(out, f"inspection.{end}") for end in ("html", "json")]
    for file in files:
        check_replaceable(file, overwrite)
    size = as_size(image_size) or Area(USUAL_SIDE)
    inspection = Inspection(load_for_training(data, size, **load_options))
    if files:
        with replacing(files[0], overwrite) as page, replacing(files[1], overwrite) as record:
            write_inspection(page, inspection)
            write_json(record, inspection.as_dict())
    return inspection
