"""A path that stands for more than one file."""

import os
from collections.abc import Mapping

from ..files import PathLike


class Source(str):
    """The path of an item's first file, which also knows the others.

    Attributes:
        sequences: By name, the scans that are the channels of one volume.
        mask: The file of the region to crop it to.
    """

    sequences: Mapping[str, str]
    mask: str | None

    def __new__(
        cls, path: PathLike, sequences: Mapping[str, str] | None = None, mask: str | None = None
    ) -> "Source":
        """What is not given is kept, if `path` is a `Source` already."""
        source = super().__new__(cls, os.fspath(path))
        source.sequences = sequences or getattr(path, "sequences", {})
        source.mask = mask or getattr(path, "mask", None)
        return source
