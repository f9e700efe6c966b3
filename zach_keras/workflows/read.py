"""Reading files for an export, as `predict` reads them for the model."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..data.covariates import Covariate, coded, covariate_notes
from ..data.unlabelled import load_inputs
from ..decoding.rule import Decoding
from ..inputs.stores import batches
from ..sources.reading import Reading


def read_for_export(
    images: Any, statement: Mapping[str, Any], as_text: bool = False, **load_options: Any
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Yield the name of each image, case or volume, and an export's inputs for it alone.

    Args:
        images: Anything that `predict` takes.
        statement: The export's `model.json`.
        as_text: Give categories as a SavedModel takes them.
        **load_options: As for `predict`. Notes on the files are warnings.

    Example:
        >>> ((name, inputs),) = zk.read_for_export(images[0], {"decoding": {"shape": [4, 4, 3]}})
        >>> name, inputs["images"].shape
        ('row 0', (1, 4, 4, 3))
    """
    inputs = load_inputs(
        images, Decoding.from_dict(statement["decoding"]), Reading.of(load_options)
    )
    covariates = list(map(Covariate.from_dict, statement.get("covariates", {}).values()))
    for note in (*inputs.notes, *covariate_notes(covariates, inputs.columns)):
        warnings.warn(note, stacklevel=2)
    codes = coded(covariates, inputs.columns, as_text)
    for row, batch in enumerate(batches(inputs.images, 1)):
        cells = {name: values[row : row + 1] for name, values in codes.items()}
        yield inputs.names[row], {"images": batch.astype("float32"), **cells}
