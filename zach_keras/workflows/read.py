"""Reading files for an export, as `predict` reads them for the model."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..data.unlabelled import load_inputs
from ..decoding.rule import Decoding
from ..inputs.stores import batches
from ..sources.listing import Reading


def read_for_export(
    images: Any, decoding: Mapping[str, Any], **load_options: Any
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each image, case or volume, and a float32 batch that holds it alone.

    Args:
        images: Anything that `predict` takes.
        decoding: The entry of that name in an export's `model.json`.
        **load_options: As for `predict`. Notes on the files are warnings.

    Example:
        >>> ((name, batch),) = zk.read_for_export(images[0], {"shape": [4, 4, 3]})
        >>> name, batch.shape
        ('row 0', (1, 4, 4, 3))
    """
    inputs = load_inputs(images, Decoding.from_dict(decoding), Reading.of(load_options))
    for note in inputs.notes:
        warnings.warn(note, stacklevel=2)
    for name, batch in zip(inputs.names, batches(inputs.images, 1), strict=True):
        yield name, batch.astype("float32")
