"""Downloads that retry, verify, and never leave a partial file."""

import time
from pathlib import Path

import requests

from ...errors import InputError
from ...files import atomic, checksum, ensure_writable
from ...progress import progress

CONNECT_SECONDS = 5.0
GIVE_UP_SECONDS = 15.0
"""No new attempt starts after this long if not one byte has arrived."""


class _Failed(Exception):
    def __init__(self, reason: str, retry: bool = True) -> None:
        super().__init__(reason)
        self.retry = retry


def download(
    url: str, path: Path, md5: str, attempts: int = 4, timeout: float = 10.0, pause: float = 1.0
) -> Path:
    """Fetch `url` to `path`.

    Args:
        url: Where the file is.
        path: Where it goes, once its checksum is right.
        md5: The publisher's checksum.
        attempts: How often to try.
        timeout: Seconds of silence after which an attempt counts as stalled.
        pause: Seconds before the second attempt; it doubles each time.
    """
    ensure_writable(path.parent)
    start, received = time.monotonic(), 0

    def attempt() -> None:
        nonlocal received
        timeouts = (min(timeout, CONNECT_SECONDS), timeout)
        with (
            requests.get(url, stream=True, timeout=timeouts) as response,
            atomic(path) as temporary,
            progress(f"Downloading {path.name}") as report,
        ):
            if (status := response.status_code) != 200:
                raise _Failed(f"the server answered {status}", status >= 500 or status == 429)
            total = int(response.headers.get("Content-Length", 0))
            with temporary.open("wb") as file:
                for chunk in response.iter_content(2**16):
                    received += file.write(chunk)
                    report(file.tell(), max(total, file.tell()))
            if checksum(temporary) != md5:
                raise _Failed("what arrived has the wrong checksum")

    for number in range(1, attempts + 1):
        try:
            attempt()
            return path
        except requests.RequestException as error:
            failure = _Failed(f"the connection failed ({type(error).__name__})")
        except _Failed as error:
            failure = error
        wait = pause * 2 ** (number - 1)
        silent = not received and time.monotonic() - start + wait > GIVE_UP_SECONDS
        if silent or not failure.retry or number == attempts:
            break
        time.sleep(wait)
    raise InputError(
        f"Cannot download {path.name}: {failure}. "
        f"Fetch {url} another way and save it as {path} (MD5 {md5})."
    )
