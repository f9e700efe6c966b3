"""Writers of volumes and multi-frame files, for tests."""

import nibabel
import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

AXIAL = (1, 0, 0, 0, 1, 0)


def write_nifti(path, volume, spacing=(1, 1, 1), codes="RAS"):
    """`volume` runs to the head, the back and the left; the file's axes run to `codes`."""
    affine = np.diag([-spacing[2], -spacing[1], spacing[0], 1.0])
    image = nibabel.Nifti1Image(volume.T, affine)
    turn = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(affine), nibabel.orientations.axcodes2ornt(codes)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image.as_reoriented(turn), path)
    return path


def write_dicom(path, pixels, **elements):
    found = pydicom.Dataset()
    found.file_meta = pydicom.dataset.FileMetaDataset()
    found.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    found.SOPClassUID = CTImageStorage
    found.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    for name, value in elements.items():
        setattr(found, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    found.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, volume, spacing=(1, 1, 1), sagittal=False, **elements):
    """Names and instance numbers are shuffled, and each slice has an intercept of its own."""
    slices = volume.transpose(2, 0, 1)[:, ::-1] if sagittal else volume
    step, *within = (spacing[2], *spacing[:2]) if sagittal else spacing
    numbers, series, paths = np.random.RandomState(0).permutation(len(slices)), generate_uid(), []
    for index, (number, values) in enumerate(zip(numbers.tolist(), slices, strict=True)):
        own = {
            "SeriesInstanceUID": series,
            "InstanceNumber": number,
            "ImagePositionPatient": [index * step, 0, 0] if sagittal else [0, 0, index * step],
            "ImageOrientationPatient": list((0, 1, 0, 0, 0, -1) if sagittal else AXIAL),
            "PixelSpacing": within,
            "RescaleSlope": 1,
            "RescaleIntercept": -1024 - index,
            "WindowCenter": 10 * index,
            "WindowWidth": 50,
        }
        stored = (values + 1024 + index).astype("uint16")
        paths.append(write_dicom(folder / f"IM{number}", stored, **own | elements))
    return paths
