"""All of `predict` but the model. It needs no Keras, so it can start before Keras has loaded."""

from typing import Any, Protocol

import numpy as np

from ..data.covariates import Cells, covariate_notes
from ..data.signature import Signature
from ..inference.lookahead import Lookahead, unpadded_batches
from ..inference.predictions import Predictions
from ..inputs.reading import watching
from ..notes import Note
from ..notes.classes import no_interval
from ..progress import progress
from .loading import inputs_for, novelty


class Answering(Protocol):
    """A loaded model, in this process or in another."""

    def signature(self) -> Signature: ...

    def notes(self) -> list[Note]: ...

    def image_outputs(self, images: np.ndarray) -> np.ndarray:
        """Compute the outputs for a batch, before any covariates."""

    def whole_outputs(self, image_outputs: np.ndarray, columns: Cells) -> np.ndarray: ...

    def embeddings(self, images: np.ndarray) -> np.ndarray: ...


def predict_with(
    model: Answering, images: Any, embeddings: bool, verbose: bool, **load_options: Any
) -> Predictions:
    """Read images for a model, and gather its answers. The arguments are those of `predict`."""
    signature = model.signature()
    with Lookahead(model.image_outputs) as ahead, watching(ahead.offer):
        inputs = inputs_for(signature, images, verbose=verbose, **load_options)
        unlike = novelty(signature, inputs.images, inputs.names, inputs.patients)
        with progress("Predicting", verbose) as report:
            outputs = model.whole_outputs(ahead(inputs.images, report), inputs.columns)
    notes = [*inputs.notes, *covariate_notes(signature.covariates, inputs.columns)]
    notes += [*unlike.notes, *model.notes()]
    if signature.task.calibrator().is_required and not signature.calibration:
        notes.append(no_interval())
    return Predictions(
        inputs.names,
        signature.task,
        outputs,
        signature.task.decide(outputs),
        np.vstack([*map(model.embeddings, unpadded_batches(inputs.images))])
        if embeddings
        else None,
        tuple(notes),
        unlike.flags,
        inputs.columns,
        unlike.reasons,
        unlike.shift,
        inputs.masks,
    )
