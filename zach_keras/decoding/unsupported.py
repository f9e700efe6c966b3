"""Formats that are known and not read, each with what its owner should do."""

import os

from ..files import PathLike

WHOLE_SLIDE = (
    "a whole slide, which is too large to classify as one image; export regions or tiles as PNG or "
    "TIFF, as QuPath can, and join a slide's tiles into a case"
)
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")

_MICROSCOPE = "convert it to OME-TIFF with Fiji or Bio-Formats"
_SCAN = "save it as NIfTI or NRRD, as 3D Slicer can"
_PICTURE = "save it as PNG or TIFF"
_CLIP = "convert it to MP4, as with: ffmpeg -i FILE clip.mp4"
_ARRAYS = "load it in Python and give (images, labels), or save the images as PNG or TIFF"
_FORMATS = {
    ".svs .ndpi .scn .mrxs .vms .vmu .bif .svslide .isyntax .qptiff .vsi .kfb": WHOLE_SLIDE,
    ".cr2 .cr3 .crw .nef .nrw .arw .dng .orf .rw2 .raf .pef .srw": (
        "a camera raw file; develop it, and export JPEG or TIFF"
    ),
    ".czi .lsm .zvi": f"a Zeiss microscope file; {_MICROSCOPE}",
    ".nd2": f"a Nikon microscope file; {_MICROSCOPE}",
    ".lif .lof": f"a Leica microscope file; {_MICROSCOPE}",
    ".oib .oif .oir": f"an Olympus microscope file; {_MICROSCOPE}",
    ".ims .dv .dm3 .dm4 .mrc": f"a microscope file; {_MICROSCOPE}",
    ".e2e .fda .fds": "an OCT scanner's own file; export DICOM or TIFF from its viewer",
    ".hdr .img .img.gz": f"half of an Analyze or NIfTI pair; {_SCAN}",
    ".mgh .mgz .mnc .gipl .par .rec .vtk .vti": f"a scan in a research format; {_SCAN}",
    ".pdf": "a PDF document; extract its pictures, as with: pdfimages -all FILE out",
    ".doc .docx .ppt .pptx": "an office document; save each of its pictures as a file",
    ".jp2 .j2k .jpx": f"a JPEG 2000 image; {_PICTURE}",
    ".jxl": f"a JPEG XL image; {_PICTURE}",
    ".pgm .ppm .pbm .pnm": f"a Netpbm image; {_PICTURE}",
    ".psd .xcf": f"an image editor's own file; {_PICTURE}",
    ".svg .eps": f"a vector drawing; {_PICTURE}",
    ".tga .pcx .exr .fits .ljpeg": f"an image in a rare format; {_PICTURE}",
    ".mpg .mpeg .wmv .flv .mts .m2ts .vob .ogv .3gp .mxf": f"a clip in a rare container; {_CLIP}",
    ".npy .h5 .hdf5 .mat .tfrecord .tfrec": f"a file of arrays; {_ARRAYS}",
    " ".join(ARCHIVES): "an archive; unpack it, and give its folder",
}
_BY_SUFFIX = {suffix: text for suffixes, text in _FORMATS.items() for suffix in suffixes.split()}


def refusal(path: PathLike) -> str | None:
    """Say what a file is and what to do with it, or return None if its suffix is none of these.

    The text completes the sentence "<path>: ...".
    """
    stem, last = os.path.splitext(os.fspath(path).lower())
    for suffix in (os.path.splitext(stem)[1] + last, last):
        if suffix in _BY_SUFFIX:
            return f"a {suffix} file is {_BY_SUFFIX[suffix]}"
    return None
