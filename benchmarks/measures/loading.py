"""Generated files, and what it costs to read them."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import zach_keras as zk
from zach_keras.data.copies.search import Copies
from zach_keras.errors import require
from zach_keras.inputs.image import DEFAULT_SIDE
from zach_keras.reporting.tables import Table

from .processes import python_module

EDITS: dict[str, Callable[[Image.Image, np.random.RandomState], Image.Image]] = {
    "Saved again": lambda image, random: image,
    "Resized": lambda image, random: image.resize(
        np.rint(np.multiply(image.size, random.uniform(0.4, 1.5))).astype(int).tolist()
    ),
    "Cropped": lambda image, random: image.crop(
        (np.tile(image.size, 2) * np.abs([0, 0, 1, 1] - random.uniform(0, 0.06, 4))).tolist()
    ),
    "Brightened": lambda image, random: ImageEnhance.Brightness(image).enhance(
        random.uniform(0.8, 1.2)
    ),
    "Mirrored or quarter-turned": lambda image, random: image.transpose(
        Image.Transpose(random.randint(7))
    ),
    "Rotated": lambda image, random: image.rotate(
        random.uniform(0, 360), Image.Resampling.BILINEAR
    ),
    "Augmented": lambda image, random: _augmented(image, random),
}
_COPIES = 100


def _augmented(image: Image.Image, random: np.random.RandomState) -> Image.Image:
    """Mirror an image or not, rotate it by up to 20°, shift it by 5% and enlarge it by 15%."""
    image = ImageOps.mirror(image) if random.randint(2) else image
    shift = tuple((random.uniform(-0.05, 0.05, 2) * image.size).tolist())
    image = image.rotate(random.uniform(-20, 20), Image.Resampling.BILINEAR, translate=shift)
    margin = (1 - 1 / random.uniform(1, 1.15)) / 2
    return image.crop((np.tile(image.size, 2) * [margin, margin, 1 - margin, 1 - margin]).tolist())


def _picture(number: int, side: int, channels: int = 3) -> np.ndarray:
    coarse = np.random.RandomState(number).randint(0, 256, (16, 16, channels), "uint8")
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def _fill(count: int, suffix: str, make: Callable[[int], np.ndarray], folder: Path) -> list[Path]:
    paths = [folder / "ab"[number % 2] / f"{number}.{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        imagecodecs.imwrite(
            path, make(number), **({"photometric": "rgb"} if suffix == "tif" else {})
        )
    return paths


def _write_clip(minutes: int, folder: Path) -> None:
    av, picture = require("av", "video"), _picture(0, 640)
    (folder / "a").mkdir()
    with av.open(folder / "a/clip.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 25, width=640, height=640)
        for number in range(minutes * 60 * 25):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, number, 0))))
        container.mux(stream.encode())


def _write_series(slices: int, folder: Path) -> None:
    pydicom, picture = require("pydicom", "dicom"), _picture(0, 512)[..., 0] * np.uint16(8)
    (series := folder / "a/series").mkdir(parents=True)
    for number in range(slices):
        file = pydicom.Dataset()
        file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.CTImageStorage, "1.2.3"
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, number / 2], [0.7, 0.7]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.set_pixel_data(np.roll(picture, number, 0), "MONOCHROME2", 12)
        file.save_as(series / f"{number}.dcm", enforce_file_format=True)


def _seconds(work: Callable[[], object]) -> np.ndarray:
    start = time.perf_counter(), time.process_time()
    work()
    return np.subtract((time.perf_counter(), time.process_time()), start)


def _pillow_loop(paths: Sequence[Path]) -> np.ndarray:
    size = DEFAULT_SIDE, DEFAULT_SIDE
    return np.stack(
        [np.asarray(Image.open(path).resize(size, Image.Resampling.BILINEAR)) for path in paths]
    )


def speed(rounds: int) -> Table:
    rows = []
    for count, side in ((5000, 64), (12, 4000)):
        with tempfile.TemporaryDirectory() as folder:
            paths = _fill(count, "jpg", functools.partial(_picture, side=side), Path(folder))
            ours = functools.partial(zk.load_dataset, folder, DEFAULT_SIDE)
            plain = functools.partial(_pillow_loop, paths)
            turns = np.array([(_seconds(ours), _seconds(plain)) for _ in range(rounds)])
        ratios = np.median(turns[:, 0] / turns[:, 1], axis=0)
        each = 1000 * statistics.median(turns[:, 0, 1]) / count
        rows.append([f"{count:,} of {side:,} px", f"{each:.2f}", *(f"{r:.2f}" for r in ratios)])
    header = ["JPEG files", "CPU ms a file", "Time against Pillow", "CPU time against Pillow"]
    return Table("load_dataset, in alternating turns", header, rows)


def memory(only: str = "") -> Table:
    """Measure the memory of `inspect` in its own process, as it loads files and seeks copies."""
    cases: dict[str, tuple[int, str, Callable[[int], np.ndarray]]] = {
        **{
            f"{count:,} JPEG files of 64 px": (count, "jpg", lambda n: _picture(n, 64))
            for count in (5000, 50_000, 100_000)
        },
        "4 RGBA PNG files of 4,900 px": (4, "png", lambda n: _picture(n, 4900, 4)),
        "4 RGBA PNG files of 8,900 px": (4, "png", lambda n: _picture(n, 8900, 4)),
        "2 16-bit RGBA PNG files of 8,900 px": (
            *(2, "png"),
            lambda n: _picture(n, 8900, 4) * np.uint16(257),
        ),
        "2 float RGB TIFF files of 8,900 px": (
            *(2, "tif"),
            lambda n: _picture(n, 8900).astype("float32"),
        ),
    }
    writers: dict[str, Callable[[Path], object]] = {
        name: functools.partial(_fill, *case) for name, case in cases.items()
    }
    for minutes in (1, 10):
        writers[f"A clip of {minutes} min, 640 x 640"] = functools.partial(_write_clip, minutes)
    for slices in (100, 1000):
        writers[f"A series of 512 x 512 x {slices:,}"] = functools.partial(_write_series, slices)
    rows = []
    for name, write in writers.items():
        if only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            timed = subprocess.run(
                python_module(__name__, folder),
                capture_output=True,
                text=True,
                check=True,
            )
        rows.append([name, *timed.stdout.split()])
    header = ["Files", "Loading: CPU s", "Peak MB", "Finding copies: CPU s", "Peak MB"]
    return Table("Time and memory", header, rows)


def copies(sources: Sequence[str]) -> Table:
    rows, random = [], np.random.RandomState(0)
    for source in sources:
        dataset = zk.load_dataset(source)
        splits = dict(dataset.splits())
        joined = sum(map(len, Copies.find(splits).groups()))
        found, train = [], dataset.split("train")
        for edit in EDITS.values():
            chosen = random.permutation(len(train))[:_COPIES]
            with tempfile.TemporaryDirectory() as folder:
                os.mkdir(f"{folder}/copies")
                for number, facts in enumerate(np.asarray(train.files)[chosen]):
                    copy = edit(Image.open(facts.path).convert("RGB"), random)
                    copy.save(f"{folder}/copies/{number:04}.jpg", quality=random.randint(60, 96))
                rule = dataset.read_by
                made = zk.load_dataset(folder, rule).split("train")
            originals = Copies.find({**splits, "copies": made}).originals
            found.append(np.mean(originals["copies"] == originals["train"][chosen]))
        total = sum(map(len, splits.values()))
        rows.append([source, *(f"{share:.0%}" for share in found), f"{joined} of {total:,}"])
    return Table("Copies that were found", ["Data", *EDITS, "Joined without any"], rows)


if __name__ == "__main__":
    import resource

    loaded = []
    for step in (
        lambda: loaded.append(zk.load_dataset(sys.argv[1], DEFAULT_SIDE)),
        lambda: Copies.find(dict(loaded[0].splits())),
    ):
        print(
            f"{_seconds(step)[1]:.1f}", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        )
