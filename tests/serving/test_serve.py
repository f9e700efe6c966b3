"""`zach-keras serve`. Real servers listen on a free loopback port."""

import base64
import contextlib
import gzip
import io
import json
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from helpers import ROOT, run, start, striped
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from scans import write_dicom, write_nifti, write_series

import zach_keras as zk
from zach_keras.export.saved_model import signatures
from zach_keras.models.signature import signature_of
from zach_keras.serving import guard, uploads
from zach_keras.serving.app import make_app
from zach_keras.serving.service import Service

pytestmark = pytest.mark.renders

MODEL = "/v1/models/cells"


def client_for(model, token=None):
    return TestClient(make_app(model, "cells", token), base_url="http://localhost")


@pytest.fixture(scope="module")
def client(trained):
    with client_for(trained.model) as client:
        yield client


def upload(client, *paths, **options):
    return client.post(
        "/predict", files=[("f", (p.name, p.read_bytes())) for p in paths], **options
    )


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


def test_it_answers_as_the_saved_model_does(client, trained_export, photos):
    images, file = striped(1, 12)[0], next(photos.glob("*/*.png")).read_bytes()
    with signatures(trained_export) as served:
        expected, names = served["serve_details"](images), set(served)
        from_bytes = served["serve_bytes"]([file])
    ask = lambda **body: client.post(f"{MODEL}:predict", json=body).json()  # noqa: E731
    for answer in (
        ask(instances=images.tolist())["predictions"],
        ask(instances=[{"images": image} for image in images.tolist()])["predictions"],
        ask(inputs=images.tolist())["outputs"],
        ask(inputs={"images": images.tolist()}, signature_name="serve_details")["outputs"][
            "probabilities"
        ],
    ):
        np.testing.assert_allclose(answer, expected["probabilities"], atol=1e-5)
    encoded = [{"b64": base64.b64encode(file).decode()}] * 2
    row, _ = ask(instances=encoded, signature_name="serve_bytes")["predictions"]
    assert set(row) == set(from_bytes) and row["label"] == from_bytes["label"][0].decode()
    assert client.get(MODEL).json()["model_version_status"][0]["state"] == "AVAILABLE"
    listed = client.get(f"{MODEL}/versions/1/metadata").json()["metadata"]["signature_def"][
        "signature_def"
    ]
    assert set(listed) == names - {"serve"}
    tensor = listed["serving_default"]["inputs"]["images"]
    assert (tensor["dtype"], [d["size"] for d in tensor["tensor_shape"]["dim"]]) == (
        "DT_FLOAT",
        ["-1", "12", "12", "3"],
    )


@pytest.mark.parametrize(
    "body",
    [
        b"{", b"[1]", b"{}", b'{"instances": []}', b'{"instances": [[1]]}', b'{"instances": 3}',
        b'{"inputs": {"pixels": [1]}}', b'{"inputs": [1], "instances": [1]}', b'{"inputs": null}',
        b'{"instances": [1], "signature_name": ["x"]}', b"[" * 100_000,
        b'{"instances": [{"b64": "AAAA"}], "signature_name": "serve_bytes"}',
        b'{"instances": [{"b64": "%"}], "signature_name": "serve_bytes"}',
        b'{"instances": [{"b64": 3}], "signature_name": "serve_bytes"}',
        b'{"instances": [{"\\ud800": 3}]}', b'{"instances": [[[[1, 2], [3]]]]}', b"\xff",
    ],
    ids=lambda body: body[:30].decode("latin-1"),
)  # fmt: skip
def test_a_bad_request_gets_400_in_tf_servings_form(client, body):
    answer = client.post(f"{MODEL}:predict", content=body)
    assert (answer.status_code, list(answer.json())) == (400, ["error"])


BLANK = np.zeros((12, 12, 3), int).tolist()


def with_pixel(value):
    return [[[value, 0, 0], *BLANK[0][1:]], *BLANK[1:]]


@pytest.mark.parametrize(
    "body",
    [
        *(
            {"instances": [with_pixel(odd)]}
            for odd in (None, "3", True, [1], 1e39, 10**400, np.nan)
        ),
        {"inputs": {"images": [with_pixel("3")]}},
        {"instances": [{"images": BLANK, "age": 1}]},
        {"instances": [{"images": BLANK}, {"images": BLANK, "age": 1}]},
        {"instances": [{"images": BLANK}, BLANK[0]]},
        {"inputs": {"images": [BLANK], "age": [1]}},
        {"instances": [BLANK], "signature_name": None},
    ],
)
def test_what_tf_serving_refuses_is_refused(client, body):
    assert client.post(f"{MODEL}:predict", json={"instances": [with_pixel(3)]}).status_code == 200
    answer = client.post(f"{MODEL}:predict", content=json.dumps(body))
    assert (answer.status_code, list(answer.json())) == (400, ["error"])


def test_base64_and_gzip_as_tf_serving_takes_them(client, photos, monkeypatch):
    file = next(photos.glob("*/*.png")).read_bytes()
    file += bytes((1 - len(file)) % 3)  # Its base64 now ends in "==".

    def body(encoded):
        rows = [{"b64": encoded.decode()}]
        return json.dumps({"signature_name": "serve_bytes", "instances": rows}).encode()

    def ask(content, encoding="identity"):
        headers = {"Content-Encoding": encoding}
        return client.post(f"{MODEL}:predict", content=content, headers=headers)

    plain, wrapped = base64.b64encode(file), base64.encodebytes(file)
    expected, packed = ask(body(plain)).json()["predictions"], gzip.compress(body(plain))
    for encoded in (wrapped, wrapped.replace(b"\n", b"\r\n"), plain.rstrip(b"=")):
        assert ask(body(encoded)).json()["predictions"] == expected
    assert ask(body(plain[:-1])).status_code == 400
    assert ask(packed, "gzip").json()["predictions"] == expected
    monkeypatch.setattr(guard, "MOST_BYTES", 5000)
    for content, encoding, status in (
        (packed[:-9], "gzip", 400),
        (body(plain), "gzip", 400),
        (gzip.compress(body(plain) + b" " * 5000), "gzip", 413),
        (packed, "br", 415),
    ):
        answer = ask(content, encoding)
        assert (answer.status_code, list(answer.json())) == (status, ["error"])


def test_every_error_has_one_form(client, photos, monkeypatch):
    image = next(photos.glob("*/*.png"))
    answers = [
        upload(client, image, params={"heat_map": "perhaps"}),
        client.post("/predict", content=b"?", headers={"Content-Type": "multipart/form-data"}),
        client.get("/v1/models/other"),
        client.get("/predict"),
    ]
    monkeypatch.setattr(Service, "_computed", lambda *_: 1 / 0)
    patient = TestClient(client.app, "http://localhost", raise_server_exceptions=False)
    answers.append(upload(patient, image))
    assert [answer.status_code for answer in answers] == [400, 400, 404, 405, 500]
    assert all(list(answer.json()) == ["error"] for answer in answers)


def test_an_upload_keeps_its_whole_name(client, photos):
    content = next(photos.glob("*/*.png")).read_bytes()
    names = [
        "x" * 300 + ".png",
        "病理" * 60 + ".png",
        "ward 3/a.png",
        "a.png",
        "a.png",
        ".a:b?.png",
    ]
    files = [("f", (name, content)) for name in names]
    assert [
        row["path"] for row in client.post("/predict", files=files).json()["predictions"]
    ] == names
    error = client.post("/predict", files=[*files[1:], ("f", (names[0], b"no"))]).json()["error"]
    assert error.startswith(f"{names[0]} cannot be used: broken") and "skip" not in error
    clip = io.BytesIO()
    Image.new("L", (9, 9)).save(
        clip, "GIF", save_all=True, append_images=[Image.new("L", (9, 9), 9)]
    )
    error = client.post("/predict", files={"f": ("a.gif", clip.getvalue())}).json()["error"]
    assert error.endswith("save each as a file of its own.")


def test_uploads_are_answered_as_predict_does_and_not_kept(client, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    uploads._folder_of.cache_clear()
    image = striped(1, 30)[0][1]
    paths = [tmp_path / name for name in ("a.jpg", "b.tif", "c.bmp", "dark.png")]
    for path, pixels in zip(paths, (image, image, image, image // 3), strict=True):
        Image.fromarray(pixels).save(path)
    write_dicom(tmp_path / "IM1", image[..., 0].astype("uint16") * 9)
    expected = zk.predict(trained.model, paths := [*paths, tmp_path / "IM1"])
    rows = upload(client, *paths).json()["predictions"]
    np.testing.assert_allclose(
        [row["probabilities"] for row in rows], expected.probabilities, atol=1e-6
    )
    assert [(row["path"], row["label"], row["reason"]) for row in rows] == list(
        zip((path.name for path in paths), expected.labels, expected.reasons, strict=True)
    )
    assert "darker" in rows[3]["reason"]
    for name, content in (
        ("../cut.png", paths[3].read_bytes()[:50]),
        ("t.csv", f"path\n{paths[0]}"),
        ("..", b""),
    ):
        answer = client.post("/predict", files={"f": (name, content)})
        assert answer.status_code == 400 and str(scratch) not in answer.text
    assert client.post("/predict").status_code == 400
    assert list(scratch.iterdir()) and not list(scratch.glob("*/*"))


def test_cases_volumes_numbers_and_covariates(tmp_path, random):
    volumes = random.randint(0, 200, (12, 6, 8, 8)).astype("int16")
    paths = [write_nifti(tmp_path / f"{n}.nii.gz", volume) for n, volume in enumerate(volumes)]
    table = pd.DataFrame({"path": paths, "label": np.arange(12) + 0.5})
    model = zk.fit(table, model="logreg").model
    write_series(tmp_path / "series", volumes[0])
    for source, files in (
        (paths[0], paths[:1]),
        (tmp_path / "series", (tmp_path / "series").iterdir()),
    ):
        (row,) = upload(client_for(model), *files, params={"heat_map": 1}).json()["predictions"]
        assert row["value"] == pytest.approx(zk.predict(model, source).values[0], abs=1e-4)
        assert row["low"] < row["value"] and row["heat_map"].startswith("data:image/png")
    images, labels = striped(20, classes=2)
    paths = [tmp_path / f"{n}.png" for n in range(40)]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    table = pd.DataFrame(
        {
            "path": paths,
            "label": labels,
            "Age": 9 * labels + np.arange(40) // 2,
            "visit": np.arange(40) // 2,
        }
    )
    model = zk.train(
        table, tmp_path / "run", model="logreg", covariates="Age", case_by="visit"
    ).model
    client = client_for(model)
    (row,) = upload(client, *paths[:2], data={"Age": "0"}).json()["predictions"]
    assert row["probabilities"] == pytest.approx(
        zk.predict(model, table[:2]).probabilities[0], abs=1e-5
    )
    assert "Age" in upload(client, *paths[:2]).json()["error"]
    assert "Age" in upload(client, *paths[:2], data={"Age": ["0", "70"]}).json()["error"]


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    """A model of regions and two covariates, its client, and its table."""
    folder, random, rows = tmp_path_factory.mktemp("lesions"), np.random.RandomState(0), []
    for n in range(48):
        image, mask = random.randint(90, 150, (48, 48)).astype("uint8"), np.zeros((48, 48), "uint8")
        box = np.s_[4:16, 4:16] if n % 2 else np.s_[30:42, 30:42]
        image[box], mask[box] = random.randint(0, 200, (12, 12)) + 9 * (n % 2), 255
        Image.fromarray(image).save(folder / f"scan{n}.png")
        Image.fromarray(mask).save(folder / f"scan{n}_roi.png")
        change = ["-1", "1", "not tested"][n % 2 if n % 5 else 2]
        size = f"{10 + 9 * (n % 2) + n % 13} mm"
        rows.append((folder / f"scan{n}.png", folder / f"scan{n}_roi.png", n % 2, change, size))
    table = pd.DataFrame(rows, columns=["path", "mask", "label", "change", "Size"]).astype(str)
    options = {"mask_column": "mask", "covariates": "change,Size", "image_size": 8}
    model = zk.train(table, folder / "run", model="logreg", **options).model
    return model, client_for(model), table


def post_parts(client, table, *parts):
    """Send (column, row) pairs in this order. `path` is the image."""
    cells = [(column, table[column][row]) for column, row in parts]
    files = [
        (
            column,
            (Path(cell).name, Path(cell).read_bytes()) if cell.endswith(".png") else (None, cell),
        )
        for column, cell in cells
    ]
    return client.post("/predict", files=files)


COLUMNS = ("path", "mask", "change", "Size")


@pytest.mark.parametrize(
    "parts",
    [
        [(column, row) for row in (2, 1, 5) for column in COLUMNS],
        [(column, row) for column in COLUMNS[::-1] for row in (2, 1, 5)],
    ],
    ids=["by image", "by field"],
)
def test_each_image_gets_its_own_mask_and_covariates(lesions, parts):
    model, client, table = lesions
    expected = zk.predict(model, table.loc[[2, 1, 5]]).probabilities
    rows = post_parts(client, table, *parts).json()["predictions"]
    assert [row["path"] for row in rows] == ["scan2.png", "scan1.png", "scan5.png"]
    np.testing.assert_allclose([row["probabilities"] for row in rows], expected, atol=1e-5)
    assert np.diff(np.sort(expected[:, 0])).min() > 1e-3


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ("path 1, path 2, mask 1, change 1, Size 1", "one mask for each"),
        ("path 1, mask 1, mask 2, change 1, Size 1", "'mask' for each image"),
        ("path 1, change 1, Size 1", "'mask' for each image"),
        ("path 1, path 2, mask 2, mask 1, change 1, Size 1", "named after another image"),
        ("path 1, mask 1, change 1, path 2, mask 2, Size 1", "'change' for each image"),
        ("path 1, mask 1, change 1, Size 1, Size 2", "'Size' for each image"),
    ],
)
def test_masks_and_covariates_that_cannot_be_paired_get_400(lesions, parts, cause):
    _, client, table = lesions
    pairs = [(column, int(row)) for column, row in map(str.split, parts.split(", "))]
    answer = post_parts(client, table, *pairs)
    assert answer.status_code == 400 and cause in answer.json()["error"]


def test_a_typed_number_is_read_as_predict_reads_it(lesions):
    model, client, table = lesions
    expected = zk.predict(model, table[1:2].assign(Size="15 mm")).probabilities[0]

    def ask(field, text):
        parts = [(column, 1) for column in ("path", "mask", "change", field)]
        return post_parts(client, table.assign(**{field: text}), *parts).json()

    for field, text in (("Size", "15"), ("size", "1,5 cm"), ("Size (cm)", "1.5")):
        (row,) = ask(field, text)["predictions"]
        np.testing.assert_allclose(row["probabilities"], expected, atol=1e-5)
    assert "cannot be converted" in ask("Size", "15 kg")["error"]
    assert "could not be read as a number" in ask("Size", "large")["cautions"][0]


def test_tf_servings_api_reads_categories_as_predict_does(lesions):
    model, client, table = lesions
    rows = table.loc[[1] * 5].assign(change=["-1", "1", "1.0", "Not_Tested", "new"])
    statement = {"decoding": signature_of(model).decoding.as_dict()}
    with pytest.warns(UserWarning, match="Read with"):
        ((_, inputs),) = zk.read_for_export(rows[:1], statement)
    size = float(rows.Size.iloc[0].split()[0])
    instances = [
        {"images": inputs["images"][0].tolist(), "change": c, "size": size} for c in rows.change
    ]
    found = client.post(f"{MODEL}:predict", json={"instances": instances}).json()["predictions"]
    expected = [zk.predict(model, rows[n : n + 1]).probabilities[0] for n in range(5)]
    np.testing.assert_allclose(found, expected, atol=1e-5)
    for size, status in ((np.nan, 200), (None, 400), ("3", 400), (np.inf, 400)):
        body = json.dumps({"instances": [instances[0] | {"size": size}]})
        assert client.post(f"{MODEL}:predict", content=body).status_code == status


def test_who_may_ask_and_how_much(client, trained, monkeypatch, capfd):
    statuses = [
        client.get(MODEL, headers={"Host": host}).status_code
        for host in ("[::1]:1", "127.0.0.1:8501", "localhost.example")
    ]
    assert statuses == [200, 200, 403]
    assert client.get("/v1/models/other").json() == {"error": "Not Found"}
    guarded = client_for(trained.model, "secret")
    for token, status in (("", 401), ("Bearer wrong", 401), ("Bearer secret", 200)):
        assert (
            guarded.get("/metrics", headers={"Authorization": token, "Host": "a"}).status_code
            == status
        )
    monkeypatch.delenv("ZACH_KERAS_TOKEN", raising=False)
    assert run("serve", trained.out, "--host", "0.0.0.0") == 2
    assert "ZACH_KERAS_TOKEN" in capfd.readouterr().err
    monkeypatch.setattr(guard, "MOST_BYTES", 100)
    assert client.post(f"{MODEL}:predict", content=iter([b" " * 60] * 2)).status_code == 413


def test_metrics_count_answers_and_show_drift(trained):
    client, (images, _) = client_for(trained.model), striped(10, 12, seed=5)
    client.post(f"{MODEL}:predict", json={"instances": images.tolist()})
    home = metrics(client)
    assert home["zach_keras_drift",] < 1 and home["zach_keras_requests_total", "200"] == 1
    assert home["zach_keras_answers_total", "label"] == zk.predict(
        trained.model, images
    ).labels.count("label")
    client.post(f"{MODEL}:predict", json={"instances": (images // 3).tolist() * 7})
    assert metrics(client)["zach_keras_drift",] > 1


@pytest.fixture(scope="module")
def server():
    process = start("-m", "zach_cli", "serve", ROOT / "tests/formats/3/train", "--port", 0)
    yield (
        process,
        process.stdout.readline().split()[-1],
        next(ROOT.glob("tests/formats/3/train-images/**/*.png")),
    )
    process.kill()


def test_requests_share_batches(server):
    _, address, image = server
    with httpx.Client(base_url=address, trust_env=False) as client, ThreadPoolExecutor(16) as pool:
        alone = upload(client, image).json()["predictions"][0]["probabilities"]
        for answer in pool.map(lambda _: upload(client, image), range(96)):
            assert answer.json()["predictions"][0]["probabilities"] == pytest.approx(
                alone, abs=1e-5
            )
        assert (
            metrics(client)["zach_keras_batch_rows_count",]
            < 97
            == metrics(client)["zach_keras_batch_rows_sum",]
        )


def test_a_large_body_is_not_read_and_sigterm_lets_a_request_finish(server):
    process, address, image = server
    url, body = (
        httpx.URL(address),
        b'{"signature_name": "serve_bytes", "instances": [{"b64": "%s"}]}'
        % base64.b64encode(image.read_bytes()),
    )

    def begun(length):
        connection = socket.create_connection((url.host, url.port), 60)
        head = "POST /v1/models/model:predict HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
        connection.sendall(head.encode())
        return connection

    with begun(2**40) as large, begun(len(body)) as running:
        assert large.recv(12) == b"HTTP/1.1 413"
        assert running.recv(99).startswith(b"HTTP/1.1 100")
        process.send_signal(signal.SIGTERM)
        with contextlib.suppress(ConnectionError):
            while True:  # Until it has stopped listening.
                socket.create_connection((url.host, url.port)).close()
        running.sendall(body)
        assert running.recv(12) == b"HTTP/1.1 200"
    assert process.communicate(timeout=60) == ("", "") and process.returncode == 0
