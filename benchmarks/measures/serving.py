"""The work of `benchmarks.serving`. It needs Linux, for the server's memory."""

import contextlib
import http.client
import itertools
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from zach_keras.models.trained import load_model
from zach_keras.reporting.tables import Table
from zach_keras.sources.walk import images_below
from zach_keras.workflows.predict import predict

from .steps import spread

FILES, CLIENTS = 1600, 16
_HEADERS = {"Content-Type": 'multipart/form-data; boundary="=_="'}
_FORM = b'--=_=\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n%s\r\n--=_=--'


def _sent(address: str, files: Sequence[bytes], clients: int) -> tuple[float, float]:
    """Measure requests a second, and the 99th percentile in ms. A cut file must be refused."""

    def client(number: int) -> list[float]:
        times = [time.perf_counter()]
        with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            for content in files[number::clients]:
                connection.request("POST", "/predict", _FORM % content, _HEADERS)
                text = (reply := connection.getresponse()).read()
                if reply.status != (200 if len(content) > 99 else 400):
                    raise OSError(f"The server answered {reply.status}: {text!r}")
                times.append(time.perf_counter())
        return list(np.diff(times))

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        waits = np.concatenate(list(pool.map(client, range(clients))))
    return len(files) / (time.perf_counter() - started), 1000 * float(np.quantile(waits, 0.99))


def load(model: str, folder: str, rounds: int, soak: int) -> Table:
    paths = list(itertools.islice(itertools.cycle(i.path for i in images_below(folder)[0]), FILES))
    files, opened = [Path(path).read_bytes() for path in paths], load_model(model)
    command = [sys.executable, "-m", "zach_cli", "serve", model, "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(server.terminate)
        assert server.stdout
        address, turns, memory = urlsplit(server.stdout.readline().split()[-1]).netloc, [], []
        for _ in range(rounds):
            started = time.perf_counter()
            predict(opened, paths)
            batch = FILES / (time.perf_counter() - started)
            turns.append(
                [batch, *_sent(address, files[: FILES // 8], 1), *_sent(address, files, CLIENTS)]
            )
        mixed = [files[n % FILES][: 99 if n % 10 == 0 else None] for n in range(soak // 5)]
        for _ in range(5):
            _sent(address, mixed, CLIENTS)
            pages = int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])
            memory.append(f"{pages * 4096 / 1e6:.0f}")
    at_once, *served = (f"{value:.0f}" for value in np.median(turns, axis=0))
    rows = [
        ["zk.predict", at_once, ""],
        ["1 client", *served[:2]],
        [f"{CLIENTS} clients", *served[2:]],
    ]
    note = (
        f"{CLIENTS} clients reach {spread([turn[3] / turn[0] for turn in turns])} the batch rate. "
        f"After each fifth of {soak:,} requests, a tenth of them broken: {', '.join(memory)} MB."
    )
    return Table("Serving", ["Way", "Images/s", "99th percentile, ms"], rows, note)
