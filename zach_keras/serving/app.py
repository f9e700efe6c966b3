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
from ..inputs.stores import batches
from ..reporting import style
from ..reporting.heat_figures import HEAT_FIGURES
from ..workflows.explain import Explainer
from ..workflows.loading import novelty
from . import rest
from .guard import Guard
from .service import Arrays, Service
from .uploads import Upload, read_uploads

MOST_FILES = 4096


def make_app(model: keras.Model, name: str, token: str | None = None) -> FastAPI:
    service, explainer, drawing = Service(model), Explainer(model), threading.Lock()
    signature, definitions = service.signature, rest.signatures(service, reads_plain_files(model))
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, service, token)
    app.exception_handler(InputError)(lambda _, error: JSONResponse({"error": str(error)}, 400))
    app.exception_handler(HTTPException)(
        lambda _, e: JSONResponse({"error": e.detail}, e.status_code)
    )

    def read(
        uploads: list[Upload], cells: dict[str, str], heat: bool
    ) -> tuple[list[Arrays], list[dict], list[str]]:
        """For each row, the model's inputs and what is said of it; and notes."""
        with read_uploads(signature, uploads, cells) as (inputs, prefix):
            codes = coded(signature.covariates, inputs.columns, as_text=True)
            unlike, rows, facts = novelty(signature, inputs.images, inputs.names), [], list[dict]()
            for row, images in enumerate(batches(inputs.images, 1)):
                rows.append(
                    {"images": images.astype("float32")}
                    | {k: v[row : row + 1] for k, v in codes.items()}
                )
                facts.append(
                    {
                        "path": inputs.names[row].removeprefix(prefix)
                        if prefix in inputs.names[row]
                        else ""
                    }
                )
                if unlike.flags is not None:
                    facts[row] |= {
                        "unfamiliar": bool(unlike.flags[row]),
                        "reason": unlike.reasons[row],
                    }
                if heat:
                    with drawing:
                        heated = explainer(inputs, row, explainer.predict(images)[0])[1]
                        facts[row]["heat_map"] = style.embedded(
                            HEAT_FIGURES[signature.kind.name](heated)
                        )
            notes = [
                *inputs.notes,
                *covariate_notes(signature.covariates, inputs.columns),
                *unlike.notes,
            ]
        return rows, facts, [note.replace(prefix, "") for note in notes]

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
        rows, facts, notes = await asyncio.to_thread(read, uploads, cells, heat_map)
        answers = [
            rest.by_rows(one, list(one))[0] for one in await asyncio.gather(*map(service, rows))
        ]
        return JSONResponse({"predictions": list(map(dict.__or__, answers, facts)), "notes": notes})

    async def predict(request: Request) -> Response:
        try:
            body: Any = dict(json.loads(await request.body()))
            definition = definitions[body.get("signature_name") or "serving_default"]
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"Send a JSON object, for one of {', '.join(definitions)}.") from error
        inputs = rest.parsed(body, definition["inputs"])
        if "image_bytes" in inputs:
            files = [Upload("", f"{n}.png", data) for n, data in enumerate(inputs["image_bytes"])]
            rows = (await asyncio.to_thread(read, files, {}, False))[0]
            inputs = {"images": np.concatenate([row["images"] for row in rows])}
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
