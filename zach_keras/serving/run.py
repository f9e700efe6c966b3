"""Starting the server."""

import contextlib
import os
import re
import signal
import socket

from ..errors import InputError, require
from ..files import PathLike
from ..inference.site_tests import site_notes
from ..models.signature import signature_of
from ..models.trained import load_model
from ..progress import console
from ..workflows.page_facts import scores_beside

TOKEN = "ZACH_KERAS_TOKEN"


def serve(
    model: PathLike,
    host: str = "127.0.0.1",
    port: int = 8501,
    name: str = "model",
    description: str = "",
) -> None:
    """Answer until SIGTERM or Ctrl-C, and then finish the running requests."""
    uvicorn = require("uvicorn", "serve")
    for module in ("fastapi", "python_multipart", "prometheus_client"):
        require(module, "serve")
    from .app import make_app
    from .guard import LOOPBACK

    token = os.environ.get(TOKEN)
    if not token and host not in LOOPBACK:
        raise InputError(f"Other machines can reach {host}. Set a secret token in {TOKEN} first.")
    if not re.fullmatch(r"[\w.-]+", name) or not 0 <= port < 2**16:
        raise InputError("A name takes letters, digits, '.', '_' and '-'; a port is 0 to 65535.")
    loaded = load_model(model)
    app = make_app(loaded, name, token, description, scores_beside(model, signature_of(loaded)))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    config = uvicorn.Config(app, lifespan="off", ws="none", access_log=False, log_level="critical")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Uvicorn passes it on at its end.
    with (
        socket.create_server((host, port), family=family) as listener,
        contextlib.suppress(KeyboardInterrupt),
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"[{host}]" if ":" in host else host
        print(f"Serving {name} at http://{address}:{listener.getsockname()[1]}/", flush=True)
        for note in site_notes(loaded):
            console.print(note)
        uvicorn.Server(config).run([listener])
