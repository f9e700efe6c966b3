"""`export --format html`: the page reads files, and decides, as `predict` does."""

import html
import io
import shutil
import struct

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import randomise, run, striped, write_folder
from image_builders import COLOUR, texture
from pages import answers_for, cards, downloaded, finish, open_page, pick
from PIL import Image, ImageCms, PngImagePlugin
from scans import write_dicom

import zach_keras as zk
from zach_keras.decoding.pixels import png_bytes
from zach_keras.export import web_runtime
from zach_keras.models.signature import signature_of
from zach_keras.workflows.page_facts import page_facts, scores_beside

pytest.importorskip("tf2onnx")


def touchy_model(shape=(12, 16, 3), square=False, **stored):
    """A model whose answer hangs on every pixel."""
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Flatten(), keras.layers.Dense(3)]
    network = randomise(keras.Sequential([keras.Input(shape), *layers]), 0.02)
    decoding = {"revision": 3, "square": square}
    names = zk.ClassNames.storing({"names": list("abc"), "decoding": decoding, **stored})
    return zk.package(network, names)


@pytest.fixture(scope="module")
def touchy(tmp_path_factory):
    model = touchy_model()
    return model, zk.export_model(model, tmp_path_factory.mktemp("page") / "a.html", "html").path


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def check_agreement(tab, model, files, folder, tolerance=1e-4):
    """Check that the page answers for each file as `predict` does, and return the probabilities."""
    found, probabilities = answers_for(tab, files), {}
    assert list(found) == list(files), cards(tab)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    expected = zk.predict(model, [folder / name for name in files])
    for name, label, row in zip(files, expected.labels, expected.probabilities, strict=True):
        probabilities[name] = np.array(found[name][1 : 1 + len(row)], float)
        np.testing.assert_allclose(probabilities[name], row, atol=tolerance, err_msg=name)
        assert found[name][0] == label or tolerance > 1e-4
    return probabilities


def test_photos_are_turned_upright_and_colour_profiles_are_ignored(tab, touchy, tmp_path):
    model, image, files = touchy[0], Image.fromarray(COLOUR), {}
    # With its red and blue swapped, this profile would change every colour.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    xmp = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    for format in ("jpeg", "png", "webp"):
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[274] = orientation
            files[f"{orientation}.{format}"] = saved(image, format, exif=exif)
        files[f"profile.{format}"] = saved(image, format, icc_profile=profile)
    text, gamma = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    gamma.add(b"gAMA", struct.pack(">I", 100_000))
    files["xmp.png"] = saved(image, "png", pnginfo=text)
    files["xmp.jpeg"] = saved(image, "jpeg", xmp=xmp.encode())
    files["gamma.png"] = saved(image, "png", pnginfo=gamma)
    found = check_agreement(open_page(tab, touchy[1]), model, files, tmp_path)
    assert len({tuple(found[f"{n}.png"].round(3)) for n in range(1, 9)}) == 8
    assert (found["profile.png"] == found["1.png"]).all()
    assert "EXIF" in tab.inner_text("#about") and "colour profile" in tab.inner_text("#about")


def test_any_size_and_mode_is_read_as_predict_reads_it(tab, touchy, tmp_path):
    image = Image.fromarray(COLOUR)
    sizes = [(1, 1), (5, 7), (16, 12), (333, 41), (41, 333), (1800, 1200)]
    files = {f"{size}.png": saved(image.resize(size), "png", compress_level=1) for size in sizes}
    files |= {f"{mode}.png": saved(image.convert(mode), "png") for mode in ("1", "L", "P")}
    files |= {"a.bmp": saved(image, "bmp"), "L.jpg": saved(image.convert("L"), "jpeg")}
    files["progressive.jpg"] = saved(image, "jpeg", progressive=True)
    check_agreement(open_page(tab, touchy[1]), touchy[0], files, tmp_path)
    clear = image.convert("RGBA")
    clear.putalpha(image.convert("L"))
    files = {"alpha.png": saved(clear, "png"), "cmyk.jpg": saved(image.convert("CMYK"), "jpeg")}
    files |= {"a.avif": saved(image, "avif"), "a.gif": saved(image, "gif")}
    check_agreement(tab, touchy[0], files, tmp_path, 0.01)
    assert "transparent" in cards(tab)["alpha.png"]


def test_what_a_browser_would_misread_is_refused(tab, touchy, tmp_path):
    image, clear = Image.fromarray(COLOUR), Image.new("RGBA", (9, 9), (9, 99, 9, 0))
    frames = {"save_all": True, "append_images": [image.rotate(90)]}
    write_dicom(tmp_path / "IM1", COLOUR[..., 0])
    refused = {
        "deep.png": (saved(Image.fromarray(COLOUR[..., 0] * np.uint16(9)), "png"), "16 bits"),
        "a.tif": (saved(image, "tiff"), "TIFF"),
        "IM1": ((tmp_path / "IM1").read_bytes(), "DICOM"),
        "cut.jpg": (saved(image, "jpeg")[:-200], "damaged"),
        "cut.png": (saved(image, "png")[:-200], "damaged"),
        "cut.webp": (saved(image, "webp")[:-50], "damaged"),
        "cut.bmp": (saved(image, "bmp")[:-500], "damaged"),
        "notes.txt": (b"Some text", "not a PNG"),
        "clear.png": (saved(clear, "png"), "wholly transparent"),
        **{
            f"film.{f}": (saved(image, f, **frames), "several frames")
            for f in ("png", "webp", "gif")
        },
    }
    pick(open_page(tab, touchy[1]), {name: content for name, (content, _) in refused.items()})
    finish(tab)
    shown = cards(tab)
    assert not {name: shown[name] for name, (_, why) in refused.items() if why not in shown[name]}


def test_real_photos_and_the_sample_files_are_answered_as_predicted(tab, touchy, assets, tmp_path):
    photos = sorted((assets / "data/blood-photos").glob("*/*"))[::120]
    paths = [*(assets / "data/formats").glob("*/*.*"), *photos]
    deep = ("16.png", ".tif", ".tiff")
    files = {path.name: path.read_bytes() for path in paths if not path.name.endswith(deep)}
    check_agreement(open_page(tab, touchy[1]), touchy[0], files, tmp_path, 0.005)


def test_a_browser_that_scrambles_its_canvas_is_not_used(tab, touchy):
    tab.add_init_script(
        """CanvasRenderingContext2D.prototype.getImageData = (x, y, width, height) =>
            new ImageData(new Uint8ClampedArray(4 * width * height).fill(255), width)"""
    )
    tab.goto(touchy[1].as_uri())
    assert "wrong answer" in tab.get_by_role("alert").inner_text()
    assert tab.locator("#picker").is_hidden()


@pytest.mark.parametrize(
    "stored",
    [
        {"task": "ordinal", "class_weights": [0.2, 1.0, 5.0], "shape": (8, 8, 1), "square": True},
        {"task": "multilabel", "thresholds": {"a": 0.2, "b": 0.5, "c": 0.8}},
    ],
    ids=["grades in a grey square", "findings"],
)
def test_the_page_decides_by_the_models_rule(stored, tab, tmp_path):
    model = touchy_model(**stored)
    page = zk.export_model(model, tmp_path / "a.html", "html").path
    files = {
        f"{n}.png": png_bytes(np.dstack([texture(n + c, 41)[:30] for c in (0, 9, 20)]))
        for n in range(8)
    }
    check_agreement(open_page(tab, page), model, files, tmp_path, 1e-4)
    assert len({row[1] for row in downloaded(tab)[1:]}) > 1


def test_a_number_from_an_image_and_covariates(tab, tmp_path):
    images, labels = striped(14, side=12)
    paths = sorted(write_folder(tmp_path, images, [0] * 42).glob("*/*.png"))
    sizes, changes = 10 + np.arange(42) % 17, np.resize(["-1", "1", "", "not tested"], 42)
    table = pd.DataFrame({"path": paths, "Size": [f"{n} mm" for n in sizes], "change": changes})
    labelled = table.assign(label=labels + sizes / 7 + 3 * (changes == "-1"))
    done = zk.train(labelled, tmp_path / "run", model="logreg", covariates="Size,change")
    open_page(tab, zk.export_model(done.out, tmp_path / "a.html", "html").path)
    assert "MAE: " in tab.inner_text("#about")
    pick(tab, paths[0])
    card = tab.locator("article")
    assert not card.locator(".verdict").count()

    def ask(size, change):
        card.get_by_label("Size (mm)").fill(size)
        card.get_by_label("change").select_option(change)
        assert not card.locator(".verdict").count()
        card.get_by_role("button", name="Get the answer").click()
        card.locator(".verdict, .error").wait_for()

    for size, change in (("12,5", "-1"), ("20 mm", "1"), ("", ""), ("1500.5", "(other)")):
        ask(size, change)
        expected = zk.predict(done.model, table[:1].assign(Size=size, change=change))
        _, (_, *values, _, typed_size, _) = downloaded(tab)
        np.testing.assert_allclose(
            np.array([v or "nan" for v in values], float), expected.decisions[0], rtol=1e-4
        )
        assert typed_size == size
    assert "outside the training data" in card.inner_text()
    for size in ("1,500", "3 cm", "-9999", "big", "1.2.3"):
        ask(size, "1")
        assert card.locator(".error").inner_text().startswith("Size (mm): ")


def test_the_offline_heat_map_is_that_of_explain(tab, tmp_path):
    weights = np.zeros((12, 12, 3, 2), "float32")
    weights[1:3, 8:11, :, 0] = 0.001
    layers = [keras.Input((12, 12, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    network = keras.Sequential(layers)
    network.set_weights([weights.reshape(-1, 2), np.zeros(2)])
    model, image = zk.package(network, ["spot", "none"]), np.full((12, 12, 3), 60, "uint8")
    image[1:3, 8:11] = 61
    open_page(tab, zk.export_model(model, tmp_path / "a.html", "html").path)
    pick(tab, {"a.png": png_bytes(image)})
    tab.get_by_role("button", name="Show a heat map").click()
    drawn = Image.open(io.BytesIO(tab.locator("figure img").screenshot())).convert("L")
    heated = drawn.crop((drawn.width - drawn.height, 0, *drawn.size)).resize((12, 12), Image.BOX)
    (explanation,), _ = zk.explain(model, image, method="occlusion")
    assert np.corrcoef(np.ravel(heated), explanation.heat.ravel())[0, 1] > 0.95
    assert "“spot”" in tab.inner_text("figcaption")


def test_the_default_models_page_by_the_command(tab, trained, photos, tmp_path, capfd):
    out = tmp_path / "page.html"
    assert (
        run("export", trained.out, "--format", "html", "--out", out, "--description", "Cells") == 0
    )
    text = html.unescape(out.read_text("utf-8"))
    assert out.stat().st_size < 10e6 and "Permission is hereby granted" in text
    assert str(photos) not in text and "does not say" not in "".join(capfd.readouterr())
    framed = np.pad(striped(1, 30)[0][0], ((4, 4), (4, 4), (0, 0)))
    files = {path.name: path.read_bytes() for path in sorted(photos.glob("*/*.png"))[::9]}
    files |= {"framed.png": png_bytes(framed), "dark.png": png_bytes(framed[4:-4, 4:-4] // 4)}
    check_agreement(open_page(tab, out), trained.model, files, tmp_path, 1e-3)
    expected = zk.predict(trained.model, [tmp_path / name for name in files]).unfamiliar
    assert [row[-1] == "1" for row in downloaded(tab)[1:]] == expected.tolist() and expected[-1]


def test_scores_are_shown_only_for_the_model_that_earned_them(trained, photos, tmp_path):
    signature, file = signature_of(trained.model), tmp_path / "model.keras"
    shutil.copy(trained.out / "run.json", tmp_path)
    shutil.copy(trained.out / "model.keras", file)
    assert scores_beside(file, signature)["method"] == trained.assessment.method
    assert scores_beside(file, signature.replace(run="another")) is None
    assert scores_beside(trained.model, signature) is None
    file.write_bytes(b"A calibrated model has another size.")
    assert "changed after this test" in scores_beside(file, signature)["warnings"][0]


def test_models_that_a_browser_cannot_feed_point_to_serve(tmp_path):
    images, labels = striped(4)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / f"scans/{label}").mkdir(parents=True, exist_ok=True)
        write_dicom(tmp_path / f"scans/{label}/{number}.dcm", image[..., 0])
    deep = write_folder(tmp_path / "deep", images[..., 0] * np.uint16(9), labels)
    for data in (tmp_path / "scans", deep, (np.stack([images] * 3, axis=1), labels)):
        with pytest.raises(zk.InputError, match="zach-keras serve"):
            zk.export_model(zk.fit(data, model="logreg").model, tmp_path / "a.html", "html")
    assert not (tmp_path / "a.html").exists()


def test_the_runtime_is_checked_wherever_it_comes_from(touchy, tmp_path):
    expected = web_runtime.web_runtime()
    (tmp_path / "dist").mkdir()
    (script := tmp_path / "dist/ort.wasm.bundle.min.mjs").write_bytes(expected.script)
    (tmp_path / "dist/ort-wasm-simd-threaded.wasm").write_bytes(expected.binary)
    assert web_runtime.web_runtime(tmp_path) == expected
    script.write_bytes(expected.script + b";")
    for source in (tmp_path, script, tmp_path / "absent"):
        with pytest.raises(zk.InputError, match="does not hold"):
            zk.export_model(touchy[0], tmp_path / "a.html", "html", runtime=source)


def test_only_an_earlier_page_is_replaced(touchy, tmp_path):
    model, page = touchy
    (tmp_path / "report.html").write_text("<!doctype html><p>Mine")
    for out, overwrite in ((tmp_path / "report.html", True), (page, False), (tmp_path / "a", True)):
        with pytest.raises(zk.InputError, match="Choose another"):
            zk.export_model(model, out, "html", overwrite=overwrite)


def test_a_page_shows_the_scores_on_data(touchy, tmp_path):
    (model, page), (images, labels) = touchy, striped(7)
    data = write_folder(tmp_path / "data", images, np.array(list("abc"))[labels])
    shutil.copy(page, tmp_path)
    assert "holds no test of the model" in page.read_text("utf-8")
    page = zk.export_model(model, tmp_path / page.name, "html", data=data, overwrite=True).path
    value, low, high = zk.evaluate(model, data).scores["balanced_accuracy"]
    assert f"accuracy: {value:.0%} ({low:.0%} to {high:.0%})" in page.read_text("utf-8")


def test_a_page_gives_each_sites_scores_and_says_that_a_model_was_adapted(tmp_path):
    images, labels = striped(12, classes=2)
    paths = sorted(write_folder(tmp_path, images, labels).glob("*/*.png"))
    table = pd.DataFrame({"path": paths, "label": labels, "ward": ["East", "West"] * 12})
    done = zk.train(table, tmp_path / "run", model="logreg", site="ward", positive_class="1")
    signature = signature_of(done.model).replace(adapted=True)
    facts = page_facts(signature, "", scores_beside(done.out, signature), in_browser=True)
    east, west, _ = facts["performance"]["sentences"]
    assert east.startswith("At East. Balanced") and "For “1”: sensitivity" in west
    assert "adapted" in facts["performance"]["cautions"][0]
