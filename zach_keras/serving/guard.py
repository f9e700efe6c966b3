"""What each request passes first: who may ask, and how much."""

import secrets
import time
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from .service import Service

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MOST_BYTES = 128 * 2**20
_TOO_LARGE = 413, f"The body is over the limit of {MOST_BYTES:,} bytes."


class Guard:
    """ASGI middleware. Without a token, the `Host` must be local, against DNS rebinding."""

    def __init__(self, app: Any, service: Service, token: str | None) -> None:
        self.app, self.service, self.token = app, service, token

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        host = request.headers.get("host", "").lower()
        if (
            not self.token
            and (host[1:].partition("]") if host[:1] == "[" else host.partition(":"))[0]
            not in LOOPBACK
        ):
            return 403, "This server answers only as localhost."
        given = request.headers.get("authorization", "").encode()
        is_trusted = not self.token or secrets.compare_digest(
            given, f"Bearer {self.token}".encode()
        )
        if not is_trusted and request.scope["path"] != "/":
            return 401, "Send the token, as Authorization: Bearer TOKEN."
        return _TOO_LARGE if int(request.headers.get("content-length", 0)) > MOST_BYTES else None

    async def __call__(self, scope: dict, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, size, status = time.perf_counter(), 0, 500

        async def limited() -> dict:
            nonlocal size  # A chunked body states no length.
            if (size := size + len((message := await receive()).get("body", b""))) > MOST_BYTES:
                raise HTTPException(*_TOO_LARGE)
            return message

        async def noting(message: Any) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        refusal = self._refusal(Request(scope))
        app = JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self.app
        try:
            await app(scope, limited, noting)
        finally:
            self.service.requests.labels(status).inc()
            self.service.latency.observe(time.perf_counter() - started)
