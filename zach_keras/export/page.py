"""The page on which people try a model: as the server shows it, and as one offline file.

Both are the same page, in `web/`. They differ in the scripts that make an answer, its "engine".
"""

import base64
import functools
import gzip
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import keras
import numpy as np

from ..decoding.pixels import PIXEL_LIMIT, png_bytes
from ..errors import InputError
from ..files import write_text
from ..models.signature import signature_of
from .serving import reads_single_images
from .web_runtime import Runtime

MARK = b"A zach-keras model page"
"""The comment at the start of `web/page.html`, by which an earlier export is recognised."""

_SERVER_ENGINE = ("server",)
_OFFLINE_ENGINE = ("containers", "pixels", "typed", "occlusion", "offline")
_INTERFACE = ("about", "answer", "csv", "picking", "card", "list")


class Check(NamedTuple):
    """An image on which the page tests the browser, with the outputs that it must get for it."""

    image: np.ndarray
    outputs: np.ndarray
    tolerance: float


def check_runs_in_browser(model: keras.Model) -> None:
    """Raise an InputError unless a browser can decode the files that this model is for."""
    signature = signature_of(model)
    if signature.decoding.mask_column:
        needs = "images with masks"
    elif not reads_single_images(model) or signature.decoding.stains:
        needs = "cases, clips, volumes or stains"
    elif "DICOM" in signature.formats:
        needs = "DICOM files"
    elif signature.decoding.high_bit_depth:
        needs = "images of more than 8 bits"
    else:
        return
    raise InputError(
        f"This model is for {needs}, which a browser cannot read. "
        "Run `zach-keras serve MODEL`, which shows the same page and reads the files itself."
    )


def server_page(facts: Mapping[str, Any] | None) -> str:
    """Make the server's page. Without `facts`, it asks for the token and then fetches them."""
    policy = "script-src 'unsafe-inline'; connect-src 'self'"
    return _rendered(_SERVER_ENGINE, policy, {"facts": facts})


def write_offline_page(
    path: Path,
    model: keras.Model,
    graph: bytes,
    runtime: Runtime,
    facts: Mapping[str, Any],
    check: Check,
) -> None:
    """Write the page that holds a model's ONNX `graph` and the runtime, and can reach no host."""
    embedded = {
        "facts": facts,
        "decoding": signature_of(model).decoding.as_dict(),
        "pixel_limit": PIXEL_LIMIT,
        "check": {
            "image": base64.b64encode(png_bytes(check.image)).decode(),
            "outputs": check.outputs.ravel().tolist(),
            "tolerance": check.tolerance,
        },
        "graph": _packed(graph),
        "runtime": {"script": _packed(runtime.script), "binary": _packed(runtime.binary)},
    }
    policy = "script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:"
    write_text(path, _rendered(_OFFLINE_ENGINE, policy, embedded, runtime.licence))


@functools.lru_cache(maxsize=3)  # The runtime takes a second to pack, and is always the same.
def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def _rendered(engine: Sequence[str], policy: str, embedded: Any, licence: str = "") -> str:
    def source(name: str) -> str:
        return resources.files(__package__).joinpath("web", name).read_text("utf-8")

    script = "\n".join(source(f"{name}.js") for name in ("common", *engine, *_INTERFACE))
    return jinja2.Template(source("page.html"), autoescape=True).render(
        style=source("page.css"), script=script, policy=policy, embedded=embedded, licence=licence
    )
