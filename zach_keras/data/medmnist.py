"""The eighteen sets of MedMNIST v2 (Yang et al., 2023), in the official package's folder."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, checksum
from ..inputs.pixel_arrays import image_layout
from .archive import read_archive
from .arrays import read_labels
from .dataset import SPLITS, Dataset, Split, content_checksum

BASE_URL = "https://zenodo.org/records/10519652/files"
SIZES = (28, 64, 128, 224)


@dataclasses.dataclass(frozen=True)
class Entry:
    """What the publisher says about one set. `md5` is keyed by image size."""

    name: str
    title: str
    task: str
    channels: int
    licence: str
    class_names: tuple[str, ...]
    md5: dict[int, str]

    @property
    def multi_label(self) -> bool:
        return self.task.startswith("multi-label")

    def nearest_size(self, side: int) -> int:
        """Return the published size to resize from: the largest that is not above `side`."""
        return max((size for size in self.md5 if size <= side), default=SIZES[0])

    def filename(self, size: int) -> str:
        return f"{self.name}.npz" if size == 28 else f"{self.name}_{size}.npz"

    def url(self, size: int) -> str:
        return f"{BASE_URL}/{self.filename(size)}?download=1"


@functools.cache
def catalogue() -> dict[str, Entry]:
    entries = {}
    for name, fields in json.loads(Path(__file__).with_suffix(".json").read_text()).items():
        fields["class_names"] = tuple(fields["class_names"])
        fields["md5"] = {int(size): md5 for size, md5 in fields["md5"].items()}
        entries[name] = Entry(name, **fields)
    return entries


def load_official(name: str, size: int = 28, data_dir: PathLike | None = None) -> Dataset:
    """Open a set by name, downloading it if need be."""
    from ..sources.download import official_file  # Its libraries are slow to import.

    entry = catalogue()[name]
    if size not in entry.md5:
        *most, last = map(str, entry.md5)
        raise InputError(f"{name} comes at {', '.join(most)} and {last} px, not {size}.")
    path = Path(data_dir or "~/.medmnist").expanduser() / entry.filename(size)
    official_file(entry.url(size), path, entry.md5[size])
    return _official(path, entry, entry.md5[size])


def _task(theirs: str) -> str:
    return "ordinal" if theirs.startswith("ordinal") else "multiclass"


def _official(path: Path, entry: Entry, md5: str) -> Dataset:
    return dataclasses.replace(
        read_archive(path, f"md5:{md5}", entry.class_names, entry.multi_label),
        name=entry.name,
        official=True,
        licence=entry.licence,
        task=_task(entry.task),
    )


def load_npz(path: Path) -> Dataset:
    """Open any archive. Its checksum alone decides whether it is an official set."""
    md5 = checksum(path)
    for entry in catalogue().values():
        if md5 in entry.md5.values():
            return _official(path, entry, md5)
    return read_archive(path, f"md5:{md5}")


def load_objects(*objects: Any) -> Dataset:
    """Read dataset objects of the `medmnist` package, each as the split that it holds.

    A single object also brings the other splits of the file that it was read from. Their
    `transform` is not applied.
    """
    first = objects[0]
    if len({item.flag for item in objects}) > 1 or len({o.split for o in objects}) < len(objects):
        raise InputError("Give medmnist objects of one data set, one for each split.")
    names = tuple(name for _, name in sorted(first.info["label"].items(), key=lambda p: int(p[0])))
    labels, _ = read_labels(
        {item.split: np.asarray(item.labels) for item in objects},
        names,
        first.info["task"].startswith("multi-label"),
    )
    splits = {}
    for item in objects:
        images = np.asarray(item.imgs)
        layout = image_layout(f"{item.flag} ({item.split})", images.shape, images.dtype)
        if images.dtype != np.uint8 or len(images) != len(labels[item.split]):
            raise InputError(f"{item.flag} ({item.split}) must hold one uint8 image a label.")
        splits[item.split] = Split(layout.convert(images), labels[item.split])
    path = Path(getattr(first, "root", "")) / f"{first.flag}{getattr(first, 'size_flag', '')}.npz"
    if path.is_file():
        stored = load_npz(path)
        same = all(
            content_checksum(getattr(stored, n)) == content_checksum(s) for n, s in splits.items()
        )
        if same and stored.official:
            return stored
        splits = {**dict(stored.splits()), **splits}
    train, val, test = map(splits.get, SPLITS)
    checksum, task = content_checksum(train, val, test), _task(first.info["task"])
    return Dataset(first.flag, names, checksum, train, val, test, task=task)
