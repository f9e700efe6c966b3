"""The page, as a clinician uses it. Each test runs on the exported file and on a real server."""

import contextlib
import csv
import re
import socket
import threading

import numpy as np
import pandas as pd
import pytest
import uvicorn
from helpers import striped, write_folder
from pages import cards, downloaded, finish, open_page, pick
from PIL import Image
from scans import write_series

import zach_keras as zk
from zach_keras.decoding.pixels import png_bytes
from zach_keras.models.signature import signature_of
from zach_keras.serving.app import make_app
from zach_keras.workflows.page_facts import scores_beside

pytestmark = pytest.mark.renders

DESCRIPTION = "Stripes </script> & <b>colours</b>\nFor the ward's own photos."
IMAGES, LABELS = striped(10, side=12, seed=3)
PHOTOS = [png_bytes(image) for image in IMAGES]
FIVE = {f"photo {n}.png": PHOTOS[n] for n in (0, 10, 20, 1, 11)}

# Both engines read a file by this method, so a test can hold the page at "Working…".
HOLD = """() => {
    const read = Blob.prototype.arrayBuffer, gate = new Promise(open => window.release = open);
    Blob.prototype.arrayBuffer = async function () { await gate; return read.call(this); };
}"""


@contextlib.contextmanager
def served(model, **options):
    config = uvicorn.Config(make_app(model, "m", **options), lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    return zk.train(photos, tmp_path_factory.mktemp("run"), model="logreg")


@pytest.fixture(scope="module")
def server(run):
    scores = scores_beside(run.out, signature_of(run.model))
    with served(run.model, description=DESCRIPTION, scores=scores) as address:
        yield address


@pytest.fixture(scope="module")
def exported(run):
    return zk.export_model(run.out, run.out / "page.html", "html", description=DESCRIPTION).path


@pytest.fixture(scope="module", params=["exported", "server"])
def shared_page(request, browser):
    """One tab for each engine, since the exported page takes a second or two to start.

    It must raise no error, and ask nothing of any other address than its own.
    """
    tab, asked, errors = browser.new_page(), [], []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    yield open_page(tab, request.getfixturevalue(request.param))
    assert not errors and all(url.startswith((tab.url, "data:", "blob:")) for url in asked)
    tab.close()


@pytest.fixture
def page(shared_page):
    yield shared_page
    shared_page.emulate_media(media="screen")
    shared_page.evaluate("window.release?.(); document.getElementById('clear').click()")


def label_of(run, row):
    return zk.predict(run.model, IMAGES[row]).labels[0]


def test_it_opens_with_purpose_classes_formats_and_scores(page, run):
    text = page.inner_text("main")
    assert page.inner_text("h1") == page.title() == DESCRIPTION.splitlines()[0]
    assert "For the ward's own photos." in text and "PNG, JPEG" in text
    assert page.locator(".chips li").all_inner_texts() == list(run.assessment.class_names)
    value, low, high = run.assessment.scores["balanced_accuracy"]
    assert f"Balanced accuracy: {value:.0%} ({low:.0%} to {high:.0%})" in text
    assert run.assessment.method in text and not page.locator("b").count()


def test_each_answer_is_under_its_own_file_when_more_are_picked_meanwhile(page, run):
    page.evaluate(HOLD)
    pick(page, FIVE)
    page.get_by_text("Working…").wait_for()
    pick(page, {"photo 21.png": PHOTOS[21]})
    page.evaluate("release()")
    finish(page)
    shown = cards(page)
    assert list(shown) == ["photo 21.png", *FIVE]
    for name in shown:
        verdict = page.locator("article", has_text=name).locator(".verdict").inner_text()
        assert verdict.startswith(label_of(run, int(re.search(r"\d+", name)[0])))


def test_a_broken_file_gets_a_message_and_can_be_picked_again(page, tmp_path):
    pick(page, FIVE | {"photo 20.png": PHOTOS[20][:60]})
    finish(page)
    assert page.locator(".verdict").count() == 4
    (message,) = page.locator("article .error").all_inner_texts()
    assert cards(page)["photo 20.png"] == message and not re.search("--|`|Error", message)
    assert page.inner_text("#status").endswith("1 could not be read.")
    for content, answers in ((b"", 4), (PHOTOS[0], 5)):
        (tmp_path / "again.png").write_bytes(content)
        pick(page, tmp_path / "again.png")
        finish(page)
        assert page.locator(".verdict").count() == answers and not page.input_value("#files")


def test_the_list_grows_and_its_csv_is_predicts(page, run, tmp_path, monkeypatch):
    names = ["=cmd().png", "a, b.png", "胸部写真" * 15 + ".png", "<img src=x onerror=alert(1)>.png"]
    for number, name in enumerate(names):
        (tmp_path / name).write_bytes(PHOTOS[7 * number])
        pick(page, {name: PHOTOS[7 * number]})
        finish(page)
    assert page.locator("h3").all_inner_texts() == names[::-1]
    monkeypatch.chdir(tmp_path)
    zk.predict(run.model, names).write_csv("expected.csv", details=True)
    with open("expected.csv", newline="", encoding="utf-8") as file:
        expected, found = np.array(list(csv.reader(file))), np.array(downloaded(page))
    assert found[0].tolist() == expected[0].tolist() and found[1, 0] == "'=cmd().png"
    assert found[:, [0, 1, -1]].tolist() == expected[:, [0, 1, -1]].tolist()
    np.testing.assert_allclose(*(t[1:, 2:-1].astype(float) for t in (found, expected)), atol=1e-5)


def test_a_warning_comes_first_and_a_doubtful_answer_looks_doubtful(page, run):
    blend = png_bytes(IMAGES[[0, 10, 20]].mean(axis=0).round().astype("uint8"))
    film = png_bytes(np.tile(np.linspace(0, 255, 12, dtype="uint8")[:, None, None], (1, 12, 3)))
    pick(page, {"clear.png": PHOTOS[10], "film.png": film, "blend.png": blend})
    finish(page)
    clear, film, blend = page.locator("article").all()
    assert cards(page)["film.png"].startswith("This image is unlike")

    def size(element):
        return element.evaluate("one => parseFloat(getComputedStyle(one).fontSize)")

    assert size(film.locator(".warning strong")) > size(film.locator(".verdict"))
    assert size(clear.locator(".verdict")) > size(blend.locator(".verdict"))
    assert blend.locator(".tag").count() == 1 and not clear.locator(".tag, .warning").count()
    for card in (clear, blend):
        shares = [float(t.strip("<> %")) for t in card.locator(".bars .share").all_inner_texts()]
        assert len(shares) == 3 and shares == sorted(shares, reverse=True)


def test_a_dropped_folder_of_30_photos_shows_progress_and_can_be_stopped(page, tmp_path):
    folder = write_folder(tmp_path / "ward", IMAGES, LABELS)
    (folder / ".DS_Store").write_bytes(b"litter")
    browser = page.context.new_cdp_session(page)

    def drop():
        data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            browser.send("Input.dispatchDragEvent", {"type": step, "x": 9, "y": 9, "data": data})

    page.evaluate(HOLD)
    drop()
    page.get_by_text("Working on 1 of 30").wait_for()
    page.get_by_role("button", name="Stop").click()
    page.evaluate("release()")
    page.get_by_text("Stopped, with 30 left unread.").wait_for()
    assert not page.locator("article").count()
    drop()
    page.get_by_text("30 answers.").wait_for()
    assert list(cards(page)) == [f"ward/{n // 10}/{n:03}.png" for n in range(30)]


def test_by_keyboard_at_320_px_with_a_heat_map_on_request_and_in_print(page):
    def press_on(name):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {name}.")

    page.set_viewport_size({"width": 320, "height": 600})
    page.click("h1")
    with page.expect_file_chooser() as chooser:
        press_on("Choose images")
    chooser.value.set_files(
        [{"name": name * 90 + ".png", "mimeType": "", "buffer": PHOTOS[0]} for name in "ab"]
    )
    finish(page)
    assert not page.locator("figure").count()
    press_on("Show a heat map")
    assert page.locator("figure img").evaluate("i => i.decode().then(() => i.naturalWidth)") > 300
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.evaluate("window.print = () => {}; undefined")
    page.keyboard.press("Enter")  # The focus has moved on to Print.
    page.emulate_media(media="print")
    assert page.locator("article:visible h3").all_inner_texts() == ["a" * 90 + ".png"]
    assert page.locator("img:visible").count() == 2 and not page.locator("button:visible").count()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("article:visible").count() == 2


def test_a_server_that_is_down_is_named_and_can_be_tried_again(tab, server):
    open_page(tab, server).route("**/predict*", lambda route: route.abort(), times=1)
    pick(tab, {"a.png": PHOTOS[0]})
    tab.get_by_text("could not be reached").wait_for()
    tab.get_by_role("button", name="Try again").click()
    tab.get_by_text("1 answer.").wait_for()


def test_a_guarded_server_shows_nothing_before_its_token(tab, run):
    with served(run.model, token="sésame", description=DESCRIPTION) as address:
        assert "ward's" not in tab.goto(address).text().replace("\\u0027", "'")
        for token, shown in (("wrong", "did not accept"), ("sésame", "For the ward's")):
            tab.get_by_label("Access token").fill(token)
            tab.keyboard.press("Enter")
            tab.get_by_text(shown).wait_for()
        pick(tab, {"a.png": PHOTOS[0]})
        tab.get_by_text("1 answer.").wait_for()


def test_a_servers_page_takes_a_series_with_its_own_covariate(tab, tmp_path, random):
    volumes = random.randint(0, 200, (12, 4, 8, 8)).astype("int16")
    for number, volume in enumerate(volumes):
        write_series(tmp_path / f"scan{number}", volume)
    table = pd.DataFrame({"path": [tmp_path / f"scan{n}" for n in range(12)]})
    table = table.assign(label=np.arange(12) + 0.5, age=30 + 3 * np.arange(12))
    model = zk.train(table, tmp_path / "run", model="logreg", covariates="age").model
    with served(model) as address:
        open_page(tab, address).get_by_role("textbox", name="age").fill("33")
        tab.set_input_files("#folder", tmp_path / "scan1")
        finish(tab)
        _, (name, value, *_, age) = downloaded(tab)
    assert (name, age) == ("scan1", "33")
    assert float(value) == pytest.approx(zk.predict(model, table[1:2]).values[0], abs=1e-4)


def test_a_servers_page_asks_for_each_images_mask(tab, tmp_path):
    rows = []
    for number, image in enumerate(IMAGES):
        mask = np.zeros((12, 12), "uint8")
        mask[number % 3 : 8, 2:9] = 255
        rows.append([tmp_path / f"{number}.png", tmp_path / f"m{number}.png", LABELS[number]])
        for path, pixels in zip(rows[-1], (image, mask), strict=False):
            Image.fromarray(pixels).save(path)
    table = pd.DataFrame(rows, columns=["path", "mask", "label"]).astype(str)
    model = zk.fit(zk.load_dataset(table, 8, mask_column="mask").train, model="logreg").model
    with served(model) as address:
        pick(open_page(tab, address), rows[1][0])
        tab.get_by_label("The mask").set_input_files(rows[1][1])
        tab.get_by_role("button", name="Get the answer").click()
        tab.get_by_text("Mask: m1.png").wait_for()
        found = np.array(downloaded(tab)[1][2:5], float)
    np.testing.assert_allclose(found, zk.predict(model, table[1:2]).probabilities[0], atol=1e-5)
