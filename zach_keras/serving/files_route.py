"""`POST /predict`: answers for uploaded files, with their pictures and heat maps if asked."""

import asyncio
import base64
import io
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from fastapi import Request

from ..data.covariates import coded, covariate_notes
from ..data.reader import Inputs
from ..decoding.pixels import as_pillow
from ..inference.site_tests import site_notes
from ..inputs.levels import range_note
from ..inputs.reading import original
from ..notes import Severity
from ..reporting import style
from ..reporting.heat_figures import HEAT_FIGURES
from ..workflows.explain import Explainer
from . import rest
from .service import Arrays, Service
from .uploads import Part, read_uploads

MOST_FILES = 4096
_MOST_FIELDS = 16 * MOST_FILES
_PICTURE_SIDE = 640


class Read(NamedTuple):
    """What was read from a request's files.

    Attributes:
        inputs: The model's inputs.
        facts: What the answer says of each row beside the model's outputs, such as its `path`.
        notes: All that the sender should know, as text.
        cautions: One sentence for each of the notes that may bear on the answers.
    """

    inputs: Arrays
    facts: Arrays
    notes: list[str]
    cautions: list[str]


class FilesRoute:
    """Reads a request's files, and has the service answer for them."""

    def __init__(self, model: keras.Model, service: Service) -> None:
        self._service, self._signature = service, service.signature
        self._explainer, self._site_notes = Explainer(model), site_notes(model)
        self._drawing = threading.Lock()  # Neither a heat map nor Matplotlib is safe in threads.

    async def predict(
        self, request: Request, heat_map: bool = False, picture: bool = False
    ) -> dict[str, Any]:
        parts = []
        async with request.form(max_files=MOST_FILES, max_fields=_MOST_FIELDS) as form:
            for field, value in form.multi_items():
                if isinstance(value, str):
                    parts.append(Part(field, None, value.encode(errors="replace")))
                else:
                    parts.append(Part(field, value.filename or "", await value.read()))
        read = await asyncio.to_thread(self.read, parts, heat_map, picture)
        outputs = read.facts | await self._service(read.inputs)
        rows = rest.by_rows(outputs, list(outputs))
        return {"predictions": rows, "notes": read.notes, "cautions": read.cautions}

    def read(self, parts: Sequence[Part], heat_map: bool = False, picture: bool = False) -> Read:
        signature = self._signature
        with read_uploads(signature, parts) as uploaded:
            inputs = uploaded.inputs
            images = np.asarray(inputs.images[:], "float32")
            facts = {"path": np.array(inputs.names)}
            if picture:
                facts["picture"] = np.array([self._picture(inputs, n) for n in range(len(images))])
            if heat_map:
                facts |= self._heat_maps(inputs, images)
        notes = [
            *self._site_notes,
            *inputs.notes,
            *covariate_notes(signature.covariates, inputs.columns),
        ]
        far = range_note(inputs.images, inputs.names, signature.levels)
        # Each row's own flag says more of an odd image, where the model has that flag.
        grave = notes if signature.familiar else notes + far
        cautions = [note.summary for note in grave if note.severity > Severity.INFO]
        codes = coded(signature.covariates, inputs.columns)
        return Read(
            {"images": images, **codes}, facts, list(map(uploaded.reworded, notes + far)), cautions
        )

    def _picture(self, inputs: Inputs, row: int) -> str:
        """Make a JPEG of a row for a person to look at, as a data URL. Browsers show no DICOM."""
        assert inputs.files
        image = original(inputs.files[row], self._signature.decoding, _PICTURE_SIDE)
        if image is None:
            image = self._signature.kind.thumbnail(np.asarray(inputs.images[row]))
        buffer = io.BytesIO()
        as_pillow(image if image.shape[-1] == 3 else image[..., :1]).save(
            buffer, "JPEG", quality=90
        )
        return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

    def _heat_maps(self, inputs: Inputs, images: np.ndarray) -> Arrays:
        """Draw each row's heat map as a data URL, and name the class that it is for."""
        draw, pictures, classes = HEAT_FIGURES[self._signature.kind.name], [], []
        with self._drawing:
            for row, outputs in enumerate(self._explainer.predict(images)):
                explanation, heated = self._explainer(inputs, row, outputs)
                # Names stay out of the picture, whose font cannot draw them all.
                pictures.append(style.embedded(draw(heated._replace(title=""))))
                classes.append(explanation.label)
        return {"heat_map": np.array(pictures), "heat_map_class": np.array(classes)}
