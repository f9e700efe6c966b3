"""What each request passes first: who may ask, how much they may send, and how it is packed."""

import asyncio
import gzip
import io
import secrets
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from .service import Service

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MOST_BYTES = 128 * 2**20

Receive = Callable[[], Awaitable[Any]]


def error_response(status: int, message: str) -> JSONResponse:
    """Answer in the one form that every error has, which is TF Serving's."""
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise HTTPException(413, f"The body is over the limit of {MOST_BYTES:,} bytes.")


def _limited(receive: Receive) -> Receive:
    """Count the body as it arrives, since a chunked one states no length."""
    size = 0

    async def counting() -> Any:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        _check_size(size)
        return message

    return counting


async def _gunzipped(request: Request) -> Receive:
    """Unpack a gzipped body. Unpacking stops at the limit, however small the packed body is."""
    file = gzip.GzipFile(fileobj=io.BytesIO(await request.body()))
    try:
        body = await asyncio.to_thread(file.read, MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not valid gzip: {error}") from error
    _check_size(len(body))
    waiting = [{"type": "http.request", "body": body}]

    async def unpacked() -> Any:
        return waiting.pop() if waiting else await request.receive()

    return unpacked


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


class Guard:
    """ASGI middleware that admits or refuses each request, and counts it."""

    def __init__(self, app: Any, service: Service, token: str | None) -> None:
        self.app, self.service, self.token = app, service, token

    def _check_sender(self, request: Request) -> None:
        if not self.token:
            # Otherwise a web page could reach this server under its own name, by DNS rebinding.
            if _host_name(request) not in LOOPBACK:
                raise HTTPException(403, "This server answers only as localhost.")
        elif request.scope["path"] != "/":  # The page asks its reader for the token.
            given = request.headers.get("authorization", "").encode("latin-1")
            if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
                raise HTTPException(401, "Send the token, as Authorization: Bearer TOKEN.")

    async def _admitted(self, request: Request) -> Receive:
        """Check a request's headers, and return the function that gives its unpacked body."""
        self._check_sender(request)
        _check_size(int(request.headers.get("content-length", 0)))
        encoding = request.headers.get("content-encoding", "").lower()
        if encoding in ("gzip", "x-gzip"):
            return await _gunzipped(request)
        if encoding not in ("", "identity"):
            raise HTTPException(415, f"Send the body plain or as gzip, not as {encoding}.")
        return request.receive

    async def __call__(self, scope: dict, receive: Receive, send: Any) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_status(message: Any) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            body = await self._admitted(Request(scope, _limited(receive)))
            await self.app(scope, body, noting_status)
        except HTTPException as refusal:
            await error_response(refusal.status_code, refusal.detail)(scope, receive, noting_status)
        finally:
            self.service.requests.labels(status).inc()
            self.service.latency.observe(time.perf_counter() - started)
