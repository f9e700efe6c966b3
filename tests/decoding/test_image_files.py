import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import striped, write_folder
from image_builders import pixels_of
from PIL import Image, ImageOps

import zach_keras as zk
from zach_keras.decoding.rule import Decoding
from zach_keras.inputs.reading import decode_files

IMAGES, LABELS = striped(3)
RAMP = np.linspace(0, 1, 256).reshape(16, 16)


def decoded(*paths, **options):
    return np.asarray(decode_files(paths, **options).images).astype(int)


def test_every_sample_format(assets):
    paths = [p for p in sorted((assets / "data/formats").glob("*/*")) if p.name != "LICENSE"]
    result = decode_files(paths, 24, skip_bad=True)
    assert [paths[i].name for i in set(range(len(paths))) - set(result.kept)] == ["multipage.tiff"]
    assert "multi-page" in result.notes[0]
    for row, image in zip(result.kept, result.images, strict=True):
        assert np.ptp(image) > 40 or paths[row].name == "s01n3p01.png", paths[row]
    upright, *turned = decoded(*sorted((assets / "data/formats/exif").glob("*.jpg")), size=24)
    assert np.abs(turned - upright).mean() < 2


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(orientation, suffix, tmp_path):
    image = Image.fromarray(IMAGES[0, :5])
    exif = image.getexif()
    exif[274] = orientation
    image.save(tmp_path / f"a{suffix}", exif=exif, lossless=True)
    np.testing.assert_array_equal(
        decoded(tmp_path / f"a{suffix}")[0], ImageOps.exif_transpose(image)
    )


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "LA", "CMYK", "1"])
def test_modes(mode, tmp_path):
    image = Image.fromarray(IMAGES[0]).convert(mode)
    image.save(tmp_path / "a.TIF")
    np.testing.assert_array_equal(
        decoded(tmp_path / "a.TIF", size=Decoding((8, 8, 3)))[0], image.convert("RGB")
    )


@pytest.mark.parametrize(
    ("suffix", "values"),
    [
        (".png", (RAMP * 4095).astype("uint16")),
        (".png", (np.dstack([RAMP, RAMP.T, 1 - RAMP]) * 4095).astype("uint16")),
        (".tif", (np.dstack([RAMP, RAMP.T, 1 - RAMP]) * 200 + 30000).astype("uint16")),
        (".tif", (RAMP * 2000 - 1000).astype("int16")),
        (".tif", (RAMP * 1e-3).astype("float32")),
    ],
)
@pytest.mark.parametrize("rule", ["shared", "per-image"])
def test_deep_images_keep_their_contrast(suffix, values, rule, tmp_path):
    imagecodecs.imwrite(path := tmp_path / f"a{suffix}", values)
    expected = 255 * (values - values.min().astype(float)) / np.ptp(values.astype(float))
    assert np.abs(decoded(path, intensity_rule=rule)[0] - np.atleast_3d(expected)).max() < 2


def test_one_scale_keeps_brightness_and_mixed_scales_keep_contrast(tmp_path):
    for name, top in (("dim", 2000), ("bright", 4000), ("sixteen", 65535)):
        tifffile.imwrite(tmp_path / f"{name}.tif", (RAMP * top).astype("uint16"))
    result = decode_files([tmp_path / "dim.tif", tmp_path / "bright.tif"])
    assert np.asarray(result.images).max(axis=(1, 2, 3)).tolist() == [128, 255]
    assert decoded(tmp_path / "dim.tif", size=result.decoding).max() == 128
    assert "outside" in decode_files([tmp_path / "sixteen.tif"], result.decoding).notes[1]
    assert (
        decoded(tmp_path / "bright.tif", tmp_path / "sixteen.tif").max(axis=(1, 2, 3)).min() > 240
    )


def test_all_bad_files_are_listed_and_can_be_skipped(tmp_path):
    folder = write_folder(tmp_path, IMAGES, LABELS) / "0"
    whole = (folder / "000.png").read_bytes()
    header = b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0)
    (folder / "huge.png").write_bytes(
        whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    )
    (folder / "empty.png").touch()
    (folder / "cut.png").write_bytes(whole[:90])
    (folder / "text.jpg").write_text("no")
    tifffile.imwrite(folder / "nan.tif", np.full((4, 4), np.nan, "float32"))
    tifffile.imwrite(folder / "pages.tif", np.zeros((2, 8, 8), "uint16"))
    with pytest.raises(zk.InputError, match="6 of 15 images") as error:
        zk.load_dataset(tmp_path)
    for words in ("limit", "empty.png: the file is empty", "cut.png", "text.jpg", "NaN", "2 pages"):
        assert words in str(error.value)
    dataset = zk.load_dataset(tmp_path, skip_bad=True)
    np.testing.assert_array_equal(dataset.train.images, IMAGES)
    assert "Skipped 6" in dataset.notes[0]


def test_split_folders_litter_and_left_out_files(tmp_path):
    for split in ("Train", "VALID", "test"):
        write_folder(tmp_path / split, IMAGES, np.array(["b", "ü", "a"])[LABELS], ".PNG")
    write_folder(tmp_path / "Train/a/.ipynb_checkpoints", IMAGES[:1], ["x"])
    for name in (".DS_Store", "Train/a/._000.png", "test/a/Thumbs.db", "Train/a/notes.txt"):
        (tmp_path / name).write_text("x")
    (tmp_path / "Train/a/loop").symlink_to(tmp_path)
    Image.fromarray(IMAGES[0]).save(tmp_path / "Train/loose.png")
    dataset = zk.load_dataset(tmp_path)
    assert dataset.class_names == ("a", "b", "ü")
    assert [len(split) for _, split in dataset.splits()] == [9, 9, 9]
    assert [note.count("\n") for note in dataset.notes] == [1, 1]


def test_a_class_may_be_called_test(tmp_path):
    write_folder(tmp_path, IMAGES, np.array(["control", "test", "train"])[LABELS])
    assert zk.load_dataset(tmp_path).class_names == ("control", "test", "train")


def test_default_size(tmp_path):
    for index, shape in enumerate([(100, 200), (90, 80), (20, 30)]):
        Image.new("RGB", shape, (9, 9, 9)).save(tmp_path / f"{index}.png")
    assert decoded(*sorted(tmp_path.iterdir())).shape == (3, 56, 56, 1)
    assert decoded(tmp_path / "2.png").shape == (1, 30, 20, 1)


CLEAN = "path,label\n" + "".join(
    f"{label}/{i:03}.png,{['NA', '01', 'Né'][label]}\n" for i, label in enumerate(LABELS)
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        ("My images, 2024\n\n,\n" + CLEAN.replace("\n", "\n,\n")).encode(),
        (
            "sep=;\n" + CLEAN.replace(",", " ; ").replace("path", " PATH").replace("label", "Label")
        ).encode(),
        CLEAN.replace("/", "\\").replace("\n", ",,\n").encode(),
        CLEAN.replace("path,label", '"File name","Class"').encode(),
    ],
)
def test_csv_as_spreadsheets_save_it(content, tmp_path):
    write_folder(tmp_path, IMAGES, LABELS)
    (tmp_path / "clean.csv").write_text(CLEAN, "utf-8")
    (tmp_path / "saved.csv").write_bytes(content)
    clean, saved = (zk.load_dataset(tmp_path / name) for name in ("clean.csv", "saved.csv"))
    assert saved.class_names == ("01", "NA", "Né")
    assert saved.checksum == clean.checksum


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("a,b\nx,y\nz,w\n", "header row"),
        ("path,label\n", "no rows"),
        (CLEAN + ",NA\n", "line 11 has a blank path"),
        (CLEAN + "0/000.png,a,b\n", "more cells"),
        (CLEAN + "gone.png,NA\n", "gone.png: the file is missing"),
        (CLEAN + '0/000.png,"a\n0/001.png,b\n', "quotes"),
        (CLEAN.replace("label", "class,diagnosis"), "several columns"),
    ],
)
def test_unclear_csv_names_the_cause(text, message, tmp_path):
    (write_folder(tmp_path, IMAGES, LABELS) / "list.csv").write_text(text, "utf-8")
    with pytest.raises(zk.InputError, match=message):
        zk.load_dataset(tmp_path / "list.csv")


def test_groups_from_a_column_or_a_pattern(tmp_path):
    text = CLEAN.replace("\n", ",007\n").replace("label,007", "label,Patient")
    (write_folder(tmp_path, IMAGES, LABELS) / "list.csv").write_text(text, "utf-8")
    assert set(zk.load_dataset(tmp_path / "list.csv", group_by="patient").train.groups) == {"007"}
    assert zk.load_dataset(tmp_path, group_by=r"(\d)\.png").train.groups.tolist() == list(
        "012345678"
    )
    with pytest.raises(zk.InputError, match="not a CSV column"):
        zk.load_dataset(tmp_path / "list.csv", group_by="patiant")


@pytest.fixture
def dicom_sample():
    pydicom = pytest.importorskip("pydicom")
    return lambda name: Path(pydicom.data.get_testdata_file(name, download=False))


def test_dicom_rescale_window_and_monochrome1(dicom_sample, tmp_path):
    import pydicom

    file = pydicom.dcmread(dicom_sample("CT_small.dcm"))
    units = file.pixel_array * float(file.RescaleSlope) + float(file.RescaleIntercept)
    (tmp_path / "a").mkdir()
    file.save_as(tmp_path / "a/plain")
    file.WindowCenter, file.WindowWidth = [40, 0], [400, 10]
    file.save_as(tmp_path / "a/window.dcm")
    file.PhotometricInterpretation = "MONOCHROME1"
    file.save_as(tmp_path / "a/window_inverted.dcm")
    del file.WindowCenter, file.WindowWidth
    file.save_as(tmp_path / "a/plain_inverted")
    train = zk.load_dataset(tmp_path, 128, group_by="dicom").train
    plain, plain_inverted, window, inverted = np.asarray(train.images)[..., 0].astype(int)
    assert np.abs(window - 255 * np.clip((units - 39.5) / 399 + 0.5, 0, 1)).max() <= 0.51
    assert np.abs(255 - window - inverted).max() <= 1
    assert np.corrcoef(plain.ravel(), units.ravel())[0, 1] > 0.99
    assert np.corrcoef(plain_inverted.ravel(), units.ravel())[0, 1] < -0.99
    assert set(train.groups) == {file.PatientID}


@pytest.mark.parametrize(
    "name",
    [
        "SC_rgb_jpeg_gdcm.dcm",
        "MR_small_jpeg_ls_lossless.dcm",
        "MR_small_jp2klossless.dcm",
        "examples_palette.dcm",
    ],
)
def test_compressed_and_colour_dicom(name, dicom_sample):
    assert np.ptp(decode_files([dicom_sample(name)]).images[0]) > 100


def test_multi_frame_dicom_is_refused(dicom_sample):
    with pytest.raises(zk.InputError, match="multi-page"):
        decode_files([dicom_sample("rtdose.dcm")])


def test_transparent_parts_are_black(tmp_path):
    Image.new("RGBA", (2, 2), (200, 100, 50, 51)).save(tmp_path / "a.png")
    assert pixels_of(tmp_path / "a.png")[0, 0].tolist() == [40, 20, 10]
