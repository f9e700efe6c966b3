import hashlib
import http.server
import socket
import threading

import pytest

import zach_keras as zk
from zach_keras.data import medmnist
from zach_keras.sources.download import download

BODY = bytes(range(256)) * 1000
REQUESTS = []
MD5 = hashlib.md5(BODY).hexdigest()


@pytest.fixture
def serve(monkeypatch):
    """Starts a loopback server that misbehaves in the given ways, in order, and then behaves."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    REQUESTS.clear()
    faults, released = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fault = faults.pop(0) if faults else None
            REQUESTS.append(dict(self.headers))
            start = int(self.headers.get("Range", "=0").partition("=")[2].rstrip("-"))
            self.send_response(fault if isinstance(fault, int) else 206 if start else 200)
            self.send_header("Content-Length", str(len(BODY) - start))
            if fault == 429:
                self.send_header("Retry-After", "90")
            self.end_headers()
            bodies = {None: BODY[start:], "corrupt": BODY[::-1], "cut": BODY[start:][:40_000]}
            self.wfile.write(bodies.get(fault, BODY[:1000]))
            if fault == "stall":
                released.wait(20)

        def log_message(self, *args):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield lambda *given: faults.extend(given) or f"http://127.0.0.1:{server.server_port}/file"
    released.set()
    server.shutdown()
    server.server_close()


def test_it_retries_through_every_fault(serve, tmp_path):
    url = serve(503, "stall", "truncate", "corrupt")
    download(url, tmp_path / "file", MD5, attempts=6, timeout=1, pause=0)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("file", BODY)]


def test_it_names_itself_waits_as_asked_and_resumes(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    download(serve(429, *["cut"] * 6), tmp_path / "file", MD5, attempts=3)
    assert (tmp_path / "file").read_bytes() == BODY and waits[0] == 90
    assert {request["User-Agent"] for request in REQUESTS} == {f"zach-keras/{zk.__version__}"}
    assert int(REQUESTS[-1]["Range"][6:-1]) > 0.7 * len(BODY)


@pytest.mark.parametrize("fault", [503, 404, "stall", "truncate", "corrupt"])
def test_a_lasting_fault_leaves_no_file(fault, serve, tmp_path):
    with pytest.raises(zk.InputError, match=f"save it as {tmp_path}"):
        download(serve(fault, fault), tmp_path / "file", MD5, attempts=2, timeout=0.3, pause=0)
    assert not list(tmp_path.iterdir())


def test_offline_it_says_which_file_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(medmnist, "BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(zk.InputError, match=f"{tmp_path}/pathmnist_64.npz"):
            zk.load_dataset("pathmnist", 64, tmp_path)
