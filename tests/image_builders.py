"""Small files in the forms in which users keep them."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

from zach_keras.decoding.formats import read_frames

RAMP = np.add.outer(np.linspace(0, 0.3, 24), np.linspace(0, 0.7, 32))
"""From 0 to 1, and unlike any of its mirror images."""

COLOUR = np.rint(255 * np.dstack([RAMP, RAMP[::-1], 1 - RAMP])).astype("uint8")

_numbers = itertools.count()


def texture(seed, side=32):
    noise = scipy.ndimage.gaussian_filter(np.random.RandomState(seed).randn(side, side), side / 24)
    return np.clip(120 + 35 * noise / noise.std(), 0, 255).astype("uint8")


def write(root, name, values=None, **options):
    """An image file. By default it resembles no other."""
    path = Path(root, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(texture(next(_numbers)) if values is None else values).save(path, **options)
    return path


def fill(root, folders, each=3):
    for folder, number in itertools.product(folders.split(), range(each)):
        write(root, f"{folder}/{number}.png")
    return Path(root)


def table(root, header, line, count=8, encoding="utf-8"):
    """`line(n)` is the row of scans/n.png."""
    text = "\n".join([header, *map(line, range(count))])
    (path := fill(root, "scans", count) / "list.csv").write_text(text + "\n", encoding)
    return path


def elements(**values):
    found = pytest.importorskip("pydicom").Dataset()
    found.update(values)
    return found


def write_dicom(path, stored, bits=12, bare=False, **tags):
    file = elements(SOPClassUID="1.2.840.10008.5.1.4.1.1.7", SOPInstanceUID="1.2.3")
    file.set_pixel_data(stored, "MONOCHROME2", bits)
    file.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    if bare:
        del file.file_meta
        file.save_as(path, implicit_vr=True, little_endian=True)
    else:
        file.save_as(path, enforce_file_format=True)
    return path


def pixels_of(path):
    return read_frames(path, lambda p: p.part(0, p.size[0], 0, p.size[1]), several=False)[0]


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits()}


def said(found):
    return "\n".join(found.notes)
