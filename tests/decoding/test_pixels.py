import numpy as np
import pytest
import tensorflow as tf
import tifffile
from helpers import run
from image_builders import COLOUR, RAMP, elements, pixels_of, said, texture, write, write_dicom
from PIL import Image

import zach_keras as zk
from zach_keras.decoding.resize import resize
from zach_keras.inputs.reading import decode_files

TWELVE = np.rint(RAMP * 4095).astype("uint16")


def assert_shows(path, expected, note=""):
    found = decode_files([path])
    np.testing.assert_allclose(found.images[0], np.atleast_3d(expected), atol=1.5)
    assert note in said(found)


def test_a_dicom_window_narrower_than_one(tmp_path):
    tags = {"RescaleSlope": "0.0002", "RescaleIntercept": 0, "WindowCenter": "0.4095"}
    assert_shows(write_dicom(tmp_path / "a.dcm", TWELVE, WindowWidth="0.819", **tags), 255 * RAMP)


def test_a_dicom_window_that_misses_the_pixels(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", TWELVE, WindowCenter=-500, WindowWidth=200)
    assert np.ptp(decode_files([path]).images[0]) == 255
    assert "misses all their pixels" in said(decode_files([path]))


@pytest.mark.parametrize("where", ["Shared", "PerFrame"])
def test_dicom_functional_groups(where, tmp_path):
    group = elements(
        PixelValueTransformationSequence=[elements(RescaleSlope=1, RescaleIntercept=-1000)],
        FrameVOILUTSequence=[elements(WindowCenter=500, WindowWidth=1001)],
    )
    path = write_dicom(tmp_path / "a.dcm", TWELVE, **{f"{where}FunctionalGroupsSequence": [group]})
    assert_shows(path, 255 * np.clip((TWELVE - 1000.0 - 499.5) / 1000 + 0.5, 0, 1))


@pytest.mark.parametrize("bits", [8, 16])
def test_dicom_lookup_tables(bits, tmp_path):
    lookup, curve = elements(), np.sqrt(np.arange(4096) / 4095)
    lookup.add_new("LUTDescriptor", "US", [4096, 0, bits])
    lookup.add_new("LUTData", "US", np.rint(curve * (2**bits - 1)).astype(int).tolist())
    assert_shows(
        write_dicom(tmp_path / "a.dcm", TWELVE, VOILUTSequence=[lookup]), 255 * curve[TWELVE]
    )


def test_dicom_without_a_preamble(tmp_path):
    path = write_dicom(tmp_path / "IM01", TWELVE, bare=True, WindowCenter=2048, WindowWidth=4096)
    assert_shows(path, 255 * RAMP)


def test_dicom_padding_does_not_set_the_contrast(tmp_path):
    stored = TWELVE.astype("int16") // 8
    stored[:, :3] = -2000
    file = write_dicom(tmp_path / "a.dcm", stored, 16, PixelPaddingValue=-2000)
    assert np.ptp(decode_files([file]).images[0][:, 3:]) > 250


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_tiff_orientation_and_planes(orientation, turns, planes, tmp_path):
    stored = np.moveaxis(np.rot90(COLOUR, turns), 2, 0 if planes == "separate" else 2)
    options = {"photometric": "rgb", "planarconfig": planes, "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=[(274, "H", 1, orientation)], **options)
    assert_shows(tmp_path / "a.tif", COLOUR)


def test_three_grey_tiff_planes_are_three_channels(tmp_path):
    options = {"photometric": "minisblack", "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(COLOUR, 2, 0), **options)
    assert_shows(tmp_path / "a.tif", COLOUR)


def test_a_fourth_tiff_channel_is_not_taken_for_alpha(tmp_path):
    stored = np.dstack([COLOUR.astype("uint16") * 16, TWELVE[::-1]])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(pixels_of(tmp_path / "a.tif"), stored[..., :3])
    assert "channel" in said(decode_files([tmp_path / "a.tif"]))


def test_a_tiff_palette_and_a_preview(tmp_path):
    palette = np.random.RandomState(0).randint(256, size=(3, 256)).astype("uint16")
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(COLOUR[::4, ::4], photometric="rgb", subfiletype=1)
        file.write(COLOUR[..., 0], photometric="palette", colormap=palette * 257)
    assert_shows(tmp_path / "a.tif", palette.T[COLOUR[..., 0]])


def test_an_alpha_channel_of_zeros_is_ignored(tmp_path):
    path = write(tmp_path, "a.png", np.pad(COLOUR, ((0, 0), (0, 0), (0, 1))))
    assert_shows(path, COLOUR, "alpha channel was ignored")


@pytest.mark.parametrize("size", [(7, 5), (24, 11), (50, 70)])
def test_the_first_rule_resizes_as_tensorflow_does(size):
    expected = tf.image.resize(COLOUR, size, antialias=True)
    np.testing.assert_allclose(resize(COLOUR, size), expected, atol=1e-3)


def test_the_second_rule_resizes_as_pillow_does_whatever_the_format(tmp_path):
    image = texture(0, 1300)
    expected = Image.fromarray(image).resize((56, 56), Image.BILINEAR)
    found = decode_files([write(tmp_path, name, image) for name in ("a.png", "a.tif", "a.bmp")])
    np.testing.assert_array_equal(np.asarray(found.images)[..., 0], [expected] * 3)


def test_flat_and_out_of_range_images_are_reported_by_every_command(tmp_path, capfd):
    for number in range(12):
        deep = (texture(number).astype("uint16") + 40 * (number % 2)) * 12
        write(tmp_path, f"deep/{number % 2}/{number}.png", deep)
        write(tmp_path, f"plain/{number % 2}/{number}.png", (deep // 256).astype("uint8"))
    write(tmp_path, "plain/0/blank.png", np.zeros((32, 32), "uint8"))
    model, data = (
        zk.train(tmp_path / "deep", tmp_path / "run", model="logreg").out,
        tmp_path / "plain",
    )
    assert "trusted" not in said(zk.predict(model, tmp_path / "deep"))
    for command in (
        ["predict", model, data, "--out", tmp_path / "p.csv"],
        ["evaluate", model, data],
        ["explain", model, data / "0/0.png", data / "0/blank.png", "--out", tmp_path / "maps"],
        ["export", model, "--data", data, "--out", tmp_path / "served"],
        ["train", data, "--init", model, "--out", tmp_path / "tuned"],
    ):
        assert run(*command) == 0
        told = capfd.readouterr().err
        assert all(words in told for words in ("one colour", "have 8 bits", "far from")), command
