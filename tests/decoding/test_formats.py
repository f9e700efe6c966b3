"""Phones', microscopes' and 3D Slicer's files, and formats that are refused by name."""

import sys

import numpy as np
import pytest
import tifffile
from image_builders import COLOUR, elements, pixels_of, write, write_dicom
from PIL import Image
from scans import write_nifti

import zach_keras as zk
from zach_keras.decoding.rule import REVISION, Decoding
from zach_keras.inputs import VOLUME
from zach_keras.inputs.reading import decode_files

STORED = np.arange(64, dtype="uint16").reshape(8, 8) * 60
VOXELS = np.random.RandomState(0).randint(0, 1000, (6, 8, 10)).astype("int16")


@pytest.mark.parametrize("name", ["a.heic", "a.mp4"])
def test_a_tiled_heic_is_read_whole_and_upright(name, tmp_path):
    heif = pytest.importorskip("pillow_heif")
    photo, exif = Image.fromarray(COLOUR).resize((192, 128)), Image.Exif()
    exif[274] = 6
    options = {"quality": 95, "exif": exif.tobytes(), "tile_size": 64}
    heif.from_pillow(photo).save(tmp_path / name, **options)
    assert b"grid" in (tmp_path / name).read_bytes()
    assert np.abs(pixels_of(tmp_path / name) - np.rot90(photo, -1).astype(int)).mean() < 2


def test_avif_is_a_photo_and_a_missing_extra_is_one_line(tmp_path, monkeypatch):
    assert np.abs(pixels_of(write(tmp_path, "a.avif", COLOUR)) - COLOUR.astype(int)).mean() < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x10ftypheic\0\0\0\0")
    with pytest.raises(zk.InputError, match=r'^This needs pillow_heif.*\[heic\]"$'):
        decode_files([tmp_path / "a.heic"])


@pytest.mark.parametrize("suffix", ["nrrd", "nhdr", "mha", "mhd"])
@pytest.mark.parametrize("codes", ["LPS", "SRA"])
def test_slicers_formats_equal_nifti(suffix, codes, tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    nifti, other = (
        write_nifti(tmp_path / "a.nii", VOXELS, (3, 2, 1), codes),
        tmp_path / f"a.{suffix}",
    )
    sitk.WriteImage(sitk.ReadImage(nifti), other, useCompression=codes == "LPS")
    expected, found = (decode_files([path], kind=VOLUME) for path in (nifti, other))
    assert found.decoding == expected.decoding and found.files[0].bits == 16
    np.testing.assert_array_equal(found.images[0], expected.images[0])


@pytest.mark.parametrize(
    ("name", "header"),
    [
        (
            "a.nrrd",
            "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\ndata file: {}\n",
        ),
        ("a.mha", "NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = {}\n"),
    ],
)
def test_a_header_takes_its_voxels_only_from_beside_it(name, header, tmp_path):
    pytest.importorskip("SimpleITK")
    (tmp_path / "scan").mkdir()
    (tmp_path / "other.raw").write_bytes(bytes(range(8)))
    for source, cause in {tmp_path / "other.raw": "beside it", "lost.raw": "lost.raw"}.items():
        (tmp_path / "scan" / name).write_text(header.format(source))
        with pytest.raises(zk.InputError, match=cause):
            decode_files([tmp_path / "scan" / name], kind=VOLUME)


def write_stains(path, stack, axes="CYX", names=None, **options):
    metadata = {"axes": axes} | ({"Channel": {"Name": names}} if names else {})
    tifffile.imwrite(path, stack, photometric="minisblack", metadata=metadata, **options)
    return path


@pytest.mark.parametrize("options", [{"ome": True}, {"imagej": True}])
def test_stains_are_channels(options, tmp_path):
    stack = np.moveaxis(COLOUR, -1, 0)
    assert np.array_equal(pixels_of(write_stains(tmp_path / "a.tif", stack, **options)), COLOUR)
    two = pixels_of(write_stains(tmp_path / "b.tif", stack[:2], **options))
    assert np.array_equal(two, COLOUR * np.uint8([1, 1, 0]))
    path = write_stains(tmp_path / "c.tif", np.array([stack, ~stack]), "ZCYX", **options)
    case = decode_files([path], Decoding((None, *COLOUR.shape), revision=REVISION)).images[0]
    assert np.array_equal(case, [COLOUR, ~COLOUR])
    with pytest.raises(zk.InputError, match="it has 6 stains"):
        pixels_of(write_stains(tmp_path / "d.tif", np.vstack([stack, stack]), **options))


def test_stains_are_matched_by_name_and_an_older_model_keeps_its_pages(tmp_path):
    stack, names = np.moveaxis(COLOUR, -1, 0), ["GFP", "DAPI", "Cy5"]
    first = write_stains(tmp_path / "a.ome.tif", stack, names=names)
    second = write_stains(tmp_path / "b.ome.tif", stack[::-1], names=names[::-1])
    decoding = decode_files([first]).decoding
    assert np.array_equal(decode_files([second], decoding).images[0], COLOUR)
    with pytest.raises(zk.InputError, match="its stains are DAPI, RFP, not GFP"):
        decode_files([write_stains(second, stack[:2], names=["DAPI", "RFP"])], decoding)
    pages = decode_files([first], Decoding((None, 24, 32, 1), revision=3)).images[0]
    assert np.array_equal(pages[..., 0], stack)


@pytest.mark.parametrize(
    ("slope", "intercept", "expected"),
    [(None, None, STORED), (2, None, 2 * STORED), (None, -5, STORED - 5.0), ("", "", STORED)],
)
def test_empty_rescale_elements_are_one_and_zero(slope, intercept, expected, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", STORED, RescaleSlope=slope, RescaleIntercept=intercept)
    np.testing.assert_array_equal(pixels_of(path)[..., 0], expected)


@pytest.mark.parametrize(("bits", "stored_as"), [(8, "u1"), (8, "<u2"), (10, "<u2"), (14, "<u2")])
def test_a_modality_table_of_any_depth(bits, stored_as, tmp_path):
    entries = np.linspace(2**bits - 1, 0, 3000).astype(stored_as)
    table = elements()
    table.add_new("LUTDescriptor", "US", [3000, 100, bits])
    table.add_new("LUTData", "OW", entries.tobytes())
    path = write_dicom(tmp_path / "a.dcm", STORED, ModalityLUTSequence=[table])
    expected = entries[np.clip(STORED.astype(int) - 100, 0, 2999)]
    np.testing.assert_array_equal(pixels_of(path)[..., 0], expected)


def test_video_inside_dicom_is_refused_with_a_way_out(tmp_path):
    pydicom = pytest.importorskip("pydicom")
    found = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", STORED))
    found.PixelData = pydicom.encaps.encapsulate([bytes(8)])
    found.file_meta.TransferSyntaxUID = pydicom.uid.MPEG4HP41
    found.save_as(path)
    with pytest.raises(zk.InputError, match=r"H\.264 video inside DICOM; export it as MP4"):
        decode_files([path])


KNOWN = {"svs": "whole slide", "NEF": "camera raw", "czi": "Zeiss", "nd2": "Nikon", "pdf": "PDF"}


@pytest.mark.parametrize("suffix", KNOWN)
def test_a_known_format_is_refused_by_name(suffix, tmp_path):
    paths = [write(tmp_path, f"{label}/0.{suffix}", format="TIFF") for label in "ab"]
    with pytest.raises(zk.InputError, match=KNOWN[suffix]):
        decode_files(paths)
