"""The server's routes."""

import asyncio

import keras
import numpy as np
import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from ..data.covariates import input_names
from ..errors import InputError
from ..export.page import server_page
from ..export.serving import input_specs, reads_plain_files
from ..inference.site_tests import rule_and_site
from ..workflows.page_facts import Scores, page_facts
from . import rest
from .files_route import FilesRoute
from .guard import Guard, error_response
from .service import Arrays, Service
from .uploads import Part


def make_app(
    model: keras.Model,
    name: str,
    token: str | None = None,
    description: str = "",
    scores: Scores | None = None,
) -> FastAPI:
    """Make the server of a model. Its page shows the `description` and the `scores`."""
    service = Service(model)
    files, signature = FilesRoute(model, service), service.signature
    specs = input_specs(model, as_text=True)
    definitions = rest.signatures(service, specs, reads_plain_files(model))
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, service, token)
    for kind in (InputError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _on_error)

    def prepared(content: bytes) -> tuple[rest.Query, Arrays]:
        """Read a request of TF Serving's API, and make the model's inputs of it."""
        query = rest.read_query(content, definitions)
        inputs = dict(query.inputs)
        if "image_bytes" in inputs:
            parts = [Part("", f"{n}.png", file) for n, file in enumerate(inputs["image_bytes"])]
            return query, files.read(parts).inputs
        covariates = signature.covariates
        for key, covariate in zip(input_names(covariates), covariates, strict=True):
            if covariate.levels is not None:
                texts = [cell.decode(errors="replace") for cell in inputs[key]]
                inputs[key] = covariate.codes(np.array(texts, object))
        return query, inputs

    async def predict(request: Request) -> Response:
        query, inputs = await asyncio.to_thread(prepared, await request.body())
        return JSONResponse(rest.answer(query, await service(inputs)))

    app.post("/predict")(files.predict)
    for path in (f"/v1/models/{name}", f"/v1/models/{name}/versions/1"):
        app.get(path)(lambda: {"model_version_status": [rest.STATUS]})
        app.get(f"{path}/metadata")(lambda: rest.metadata(name, definitions))
        app.post(f"{path}:predict")(predict)

    @app.get("/metrics")
    def metrics() -> Response:
        text = prometheus.generate_latest(service.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    # The page needs no token, so a guarded server's page holds nothing about the model.
    facts = page_facts(signature, description, scores, in_browser=False)
    facts["rule"] = rule_and_site(model)
    page = server_page(None if token else facts)
    app.get("/")(lambda: HTMLResponse(page))
    app.get("/about")(lambda: JSONResponse(facts))
    return app


def _on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, InputError):
        return error_response(400, str(error))
    if isinstance(error, HTTPException):
        return error_response(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        faults = (f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return error_response(400, " ".join(faults))
    # The message could hold the server's paths, or a part of another request in the same batch.
    return error_response(500, f"The server failed, with a {type(error).__name__}.")
