"""Series as scanners write them, against SimpleITK, nibabel and the body that they sample."""

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from scans import AXIAL, write_dicom, write_nifti

import zach_keras as zk
from zach_keras.decoding import tiff
from zach_keras.decoding.rule import REVISION, Decoding
from zach_keras.inputs.reading import decode_files

SHAPE, STEP = (16, 20, 24), 2.0
GRID = Decoding((*SHAPE, 1), (0, 1020), REVISION, high_bit_depth=True, spacing=(STEP,) * 3)
Z, Y, X = ((np.arange(n) - (n - 1) / 2) * STEP for n in SHAPE)


def body(z, y, x):
    centres = ((-5, 3, 8), (4, -7, -2), (7, 6, -9))
    return sum(
        800 * np.exp(-((z - a) ** 2 + (y - b) ** 2 + (x - c) ** 2) / 50) for a, b, c in centres
    )


TRUTH = body(*np.meshgrid(Z, Y, X, indexing="ij"))


def write_scan(folder, heights=Z, tilt=0.0, **elements):
    down, series = np.array([0, np.cos(tilt), -np.sin(tilt)]), pydicom.uid.generate_uid()
    y, x = np.meshgrid(Y, X, indexing="ij")
    for number, height in enumerate(heights):
        write_dicom(
            folder / f"{number}.dcm",
            body(height + y * down[2], y * down[1], x).round().astype("uint16"),
            SeriesInstanceUID=series,
            PixelSpacing=[STEP, STEP],
            ImageOrientationPatient=[1, 0, 0, *down.round(6)],
            ImagePositionPatient=list((Y[0] * down + [X[0], 0, height]).round(4)),
            **elements,
        )
    return folder


def read(path, decoding=GRID):
    decoded = decode_files([path], decoding)
    return decoded.images[0][..., 0] * 4.0, " ".join(decoded.notes)


def test_a_plain_series_is_simpleitks(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(write_scan(tmp_path)))
    np.testing.assert_allclose(
        read(tmp_path)[0], sitk.GetArrayFromImage(sitk.ReadImage(files)), atol=2.01
    )


def test_a_tilted_gantry_is_unsheared_as_nibabel_would(tmp_path):
    from nibabel.processing import resample_from_to

    tilt = np.radians(25)
    ours, files = read(write_scan(tmp_path, tilt=tilt))[0], range(len(Z))
    stack = np.array([pydicom.dcmread(tmp_path / f"{n}.dcm").pixel_array for n in files], float)
    steps = STEP * np.array([[1, 0, 0], [-np.sin(tilt), np.cos(tilt), 0], [0, 0, 1]]).T
    centre = (np.array(SHAPE) - 1) / 2
    sheared, square = (
        nibabel.affines.from_matvec(m, -m @ centre) for m in (steps, STEP * np.eye(3))
    )
    theirs = resample_from_to(nibabel.Nifti1Image(stack, sheared), (SHAPE, square), 1).get_fdata()
    inner = np.s_[5:-5, 2:-2]
    assert np.abs(ours - theirs)[inner].max() < 4 and np.abs(ours - TRUTH)[inner].max() < 45


def test_two_thicknesses_are_resampled_and_a_missing_slice_is_not(tmp_path):
    heights = np.r_[np.arange(-15, 0, 1), np.arange(0, 16, 3)]
    assert np.abs(read(write_scan(tmp_path / "a", heights))[0] - TRUTH).max() < 50
    for name, lost in {"thin": [4], "thick": [18], "two": [4, 6], "last but one": [19]}.items():
        with pytest.raises(zk.InputError, match="a slice is missing"):
            read(write_scan(tmp_path / name, np.delete(heights, lost)))


def test_what_comes_with_a_series_is_left_out_with_a_note(tmp_path):
    picture = np.ones((4, 4), "uint16")
    write_dicom(
        write_scan(tmp_path) / "scout.dcm", picture, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    report = pydicom.dcmread(write_dicom(tmp_path / "report.dcm", picture, Modality="SR"))
    del report.PixelData, report.Rows, report.Columns
    report.save_as(tmp_path / "report.dcm")
    volume, notes = read(tmp_path)
    assert np.abs(volume - TRUTH).max() < 3 and "localiser" in notes


def group(**macros):
    dataset = pydicom.Dataset()
    for name, elements in macros.items():
        item = pydicom.Dataset()
        item.update(elements)
        setattr(dataset, name, [item])
    return dataset


def test_an_enhanced_file_is_a_volume_by_position_with_each_frames_rescale(tmp_path):
    order = np.random.RandomState(0).permutation(len(Z))
    shared = group(
        PlaneOrientationSequence={"ImageOrientationPatient": list(AXIAL)},
        PixelMeasuresSequence={"PixelSpacing": [STEP, STEP]},
    )
    frames = [
        group(
            PlanePositionSequence={"ImagePositionPatient": [0, 0, Z[k]]},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -50 * k},
        )
        for k in order.tolist()
    ]
    stored = (TRUTH[order] + 50 * order[:, None, None]).round().astype("uint16")
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    paths = [write_dicom(tmp_path / label / "ct.dcm", stored, **groups) for label in "ab"]
    assert zk.load_dataset(tmp_path).kind.name == "volume"
    assert np.abs(read(paths[0])[0] - TRUTH).max() < 3


def test_each_frame_has_its_own_window(tmp_path):
    ramp = np.arange(64, dtype="uint16").reshape(8, 8)
    windows = [group(FrameVOILUTSequence={"WindowCenter": c, "WindowWidth": 64}) for c in (32, 532)]
    path = write_dicom(
        tmp_path / "a.dcm", np.array([ramp, ramp + 500]), PerFrameFunctionalGroupsSequence=windows
    )
    first, second = decode_files([path], Decoding((None, 8, 8, 1), revision=REVISION)).images[0]
    assert np.array_equal(first, second) and np.ptp(first) == 255


def test_an_identity_rescale_leaves_a_file_8_bit_but_for_an_older_model(tmp_path):
    pixels = np.arange(64, dtype="uint8").reshape(8, 8)
    path = write_dicom(tmp_path / "a.dcm", pixels, RescaleSlope=1, RescaleIntercept=0)
    decoded = decode_files([path])
    assert not decoded.decoding.high_bit_depth and np.array_equal(decoded.images[0][..., 0], pixels)
    assert decode_files([path], Decoding((8, 8, 1), revision=2)).files[0].span


def test_nan_is_background(tmp_path):
    hollow = np.where(TRUTH < 5, np.nan, TRUTH).astype("float32")
    volume, notes = read(write_nifti(tmp_path / "a.nii", hollow, (STEP,) * 3))
    assert np.abs(volume - TRUTH).max() < 8 and "NaN" in notes


def test_an_unknown_orientation_is_not_mirrored_or_mixed(tmp_path):
    for label in "ab":
        (tmp_path / label).mkdir()
        nibabel.save(nibabel.Nifti1Image(TRUTH.astype("f4"), None), tmp_path / label / "0.nii")
    data = zk.load_dataset(tmp_path)
    assert "no orientation" in " ".join(data.notes)
    nibabel.save(nibabel.Nifti1Image(TRUTH.astype("f4"), np.eye(4)), plain := tmp_path / "a/1.nii")
    expected = decode_files([plain], data.read_by.replace(unoriented=False)).images[0]
    np.testing.assert_array_equal(data.train.images[0], expected)
    for attempt in (lambda: zk.load_dataset(tmp_path), lambda: decode_files([plain], data.read_by)):
        with pytest.raises(zk.InputError, match="orientation"):
            attempt()


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib"}, {"tile": (32, 32), "byteorder": ">"}]
)
def test_a_large_tiff_is_read_in_bands_as_a_small_one_is(options, tmp_path, monkeypatch, random):
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        random.rand(90, 70, 3).astype("f4"),
        photometric="rgb",
        **options,
    )
    expected = decode_files([path], 16).images[0].astype(int)
    monkeypatch.setattr(tiff, "_HELD_BYTES", 0)
    monkeypatch.setattr("zach_keras.decoding.resize._BAND_PIXELS", 500)
    assert np.abs(decode_files([path], 16).images[0] - expected).max() <= 1
