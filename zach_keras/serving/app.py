"""The server's routes."""

import asyncio
import json
import threading
from importlib import resources
from typing import Any

import keras
import numpy as np
import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from ..data.covariates import coded, covariate_notes
from ..errors import InputError
from ..export.serving import reads_plain_files
from ..inputs.levels import range_note
from ..reporting import style
from ..reporting.heat_figures import HEAT_FIGURES
from ..workflows.explain import Explainer
from . import rest
from .guard import Guard
from .service import Arrays, Service
from .uploads import Upload, read_uploads

MOST_FILES = 4096


def make_app(model: keras.Model, name: str, token: str | None = None) -> FastAPI:
    service, explainer, drawing = Service(model), Explainer(model), threading.Lock()
    signature, definitions = service.signature, rest.signatures(service, reads_plain_files(model))
    app, draw = FastAPI(openapi_url=None), HEAT_FIGURES[signature.kind.name]
    app.add_middleware(Guard, service, token)
    app.exception_handler(InputError)(lambda _, error: JSONResponse({"error": str(error)}, 400))
    app.exception_handler(HTTPException)(
        lambda _, e: JSONResponse({"error": e.detail}, e.status_code)
    )

    def read(
        uploads: list[Upload], cells: dict[str, str], heat: bool
    ) -> tuple[Arrays, Arrays, list]:
        """The model's inputs, what is said of each row, and notes."""
        with read_uploads(signature, uploads, cells) as (inputs, prefix):
            images, names = np.asarray(inputs.images[:], "float32"), inputs.names
            facts = {"path": np.array([name.partition(prefix)[2] for name in names])}
            if heat:
                with drawing:  # Neither a heat map nor Matplotlib can be shared between threads.
                    rows = enumerate(explainer.predict(images))
                    figures = (draw(explainer(inputs, *row)[1]) for row in rows)
                    facts["heat_map"] = np.array(list(map(style.embedded, figures)))
        notes = [*inputs.notes, *covariate_notes(signature.covariates, inputs.columns)]
        notes += range_note(inputs.images, names, signature.levels)
        codes = coded(signature.covariates, inputs.columns, as_text=True)
        return {"images": images, **codes}, facts, [note.replace(prefix, "") for note in notes]

    @app.post("/predict")
    async def predict_files(request: Request, heat_map: bool = False) -> Response:
        async with request.form(max_files=MOST_FILES) as form:
            parts = form.multi_items()
            uploads = [
                Upload(k, v.filename or "", await v.read())
                for k, v in parts
                if not isinstance(v, str)
            ]
        named = {one.name for one in signature.covariates}
        cells = {key: value for key, value in parts if isinstance(value, str) and key in named}
        inputs, facts, notes = await asyncio.to_thread(read, uploads, cells, heat_map)
        outputs = facts | await service(inputs)
        return JSONResponse({"predictions": rest.by_rows(outputs, list(outputs)), "notes": notes})

    async def predict(request: Request) -> Response:
        try:
            body: Any = dict(json.loads(await request.body()))
            definition = definitions[body.get("signature_name") or "serving_default"]
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"Send a JSON object, for one of {', '.join(definitions)}.") from error
        inputs = rest.parsed(body, definition["inputs"])
        if "image_bytes" in inputs:
            files = [Upload("", f"{n}.png", data) for n, data in enumerate(inputs["image_bytes"])]
            inputs = (await asyncio.to_thread(read, files, {}, False))[0]
        return JSONResponse(rest.answer(body, await service(inputs), list(definition["outputs"])))

    for path in (f"/v1/models/{name}", f"/v1/models/{name}/versions/1"):
        app.get(path)(lambda: {"model_version_status": [rest.STATUS]})
        app.get(f"{path}/metadata")(lambda: rest.metadata(name, definitions))
        app.post(f"{path}:predict")(predict)

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(
            prometheus.generate_latest(service.registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    fields = {
        "text": [one.name for one in signature.covariates],
        "mask": signature.decoding.mask_column,
    }
    page = page.replace("FIELDS", json.dumps(fields).replace("<", "\\u003c"))
    app.get("/")(lambda: HTMLResponse(page))
    return app
