"""A path that stands for more than one file."""

import os
from collections.abc import Mapping

from ..files import PathLike


class Source(str):
    """The path of an item's first file, which also knows the others.

    Attributes:
        sequences: The scans that are the channels of one volume, by the sequence's name.
        mask: The file of the region to crop it to.
    """

    sequences: Mapping[str, str]
    mask: str | None

    def __new__(
        cls, path: PathLike, sequences: Mapping[str, str] | None = None, mask: str | None = None
    ) -> "Source":
        """If `path` is a `Source` already, it keeps whatever is not given here."""
        source = super().__new__(cls, os.fspath(path))
        source.sequences = sequences or getattr(path, "sequences", {})
        source.mask = mask or getattr(path, "mask", None)
        return source
