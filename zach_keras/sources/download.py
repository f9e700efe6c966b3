"""Downloads that wait, resume and verify, and never leave a partial file."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import IO

import pooch
import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ..errors import InputError
from ..files import checksum, ensure_writable
from ..progress import OnProgress, progress
from ..version import __version__

CONNECT_SECONDS = 5.0
OFFLINE_SECONDS = 15.0
"""No new attempt starts after this long if no server has been reached."""

LONGEST_WAIT = 600.0

_HEADERS = {"User-Agent": f"zach-keras/{__version__}", "Accept-Encoding": "identity"}


class _Failed(Exception):
    """A failed attempt. `wait` is what the server asked for. If it is `final`, no retry helps."""

    def __init__(self, reason: str, wait: float = 0.0, final: bool = False) -> None:
        super().__init__(reason)
        self.wait, self.final = wait, final


def _refusal(response: requests.Response) -> _Failed:
    status = response.status_code
    try:
        wait = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        wait = 0.0
    reason = f"the server answered {status}" + (f", and to wait {wait:.0f} s" if wait else "")
    return _Failed(reason, wait, wait > LONGEST_WAIT or not (status >= 500 or status == 429))


@dataclasses.dataclass
class _Transfer:
    """A downloader for pooch, whose own cannot resume and does not heed Retry-After."""

    attempts: int
    timeout: float
    pause: float
    report: OnProgress
    failures: int = 0
    reached: bool = False
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __call__(self, url: str, output: str, _: object) -> None:
        with open(output, "wb") as file:
            while True:
                held = file.tell()
                try:
                    return self._rest(url, file)
                except requests.RequestException as error:
                    self.reached |= isinstance(error, requests.ReadTimeout)
                    failure = _Failed(f"the connection failed ({type(error).__name__})")
                except _Failed as error:
                    failure = error
                if file.tell() > held > 0:  # It is getting there.
                    self.failures = 0
                self.wait_or_raise(failure)

    def _rest(self, url: str, file: IO[bytes]) -> None:
        headers = _HEADERS | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
        timeouts = min(self.timeout, CONNECT_SECONDS), self.timeout
        with requests.get(url, headers=headers, stream=True, timeout=timeouts) as response:
            self.reached = True
            if response.status_code not in (200, 206):
                raise _refusal(response)
            if response.status_code == 200:
                file.seek(0)
                file.truncate()
            total = file.tell() + int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(2**14):
                file.write(chunk)
                self.report(file.tell(), max(total, file.tell()))

    def wait_or_raise(self, failure: _Failed) -> None:
        wait = max(failure.wait, self.pause * 2**self.failures)
        self.failures += 1
        offline = not self.reached and time.monotonic() - self.started + wait > OFFLINE_SECONDS
        if offline or failure.final or self.failures >= self.attempts:
            raise failure
        time.sleep(wait)


def download(
    url: str, path: Path, md5: str, attempts: int = 6, timeout: float = 60.0, pause: float = 2.0
) -> Path:
    """Fetch `url` to `path`.

    Args:
        url: Where the file is.
        path: Where it goes, once its checksum is right.
        md5: The publisher's checksum.
        attempts: How often to try without getting further.
        timeout: Seconds of silence after which an attempt counts as stalled.
        pause: Seconds before the second attempt; it doubles each time.
    """
    ensure_writable(path.parent)
    with progress(f"Downloading {path.name}") as report:
        transfer = _Transfer(attempts, timeout, pause, report)
        try:
            for _ in range(2):
                with contextlib.suppress(ValueError):  # How pooch reports a wrong checksum.
                    pooch.retrieve(url, f"md5:{md5}", path.name, path.parent, downloader=transfer)
                    return path
            raise _Failed("what arrived has the wrong checksum")
        except _Failed as failure:
            raise InputError(
                f"Cannot download {path.name}: {failure}. "
                f"Fetch {url} another way and save it as {path} (MD5 {md5})."
            ) from None


def official_file(url: str, path: Path, md5: str) -> Path:
    """Fetch a publisher's file if it is not there. Another file in its place is kept."""
    if not path.exists():
        return download(url, path, md5)
    if (actual := checksum(path)) != md5:
        raise InputError(
            f"{path} is not the official file: its checksum is {actual}, not {md5}. Delete it to "
            "download it again, or give its path to use it as data of your own."
        )
    return path
