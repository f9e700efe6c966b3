"""CIFAR-10, CIFAR-100, Flowers-102 and Food-101, from their official archives.

Archives are read as streams. No member is ever written under its own name, so none can land
outside a folder, and CIFAR comes in its binary form, so nothing is unpickled.
"""

import dataclasses
import io
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy

from zach_keras.data.dataset import SPLITS, Dataset, Split
from zach_keras.decoding import plain
from zach_keras.decoding.resize import to_bytes, with_channels
from zach_keras.decoding.rule import Decoding
from zach_keras.errors import InputError
from zach_keras.files import PathLike
from zach_keras.inputs.stores import DiskImages

_MEMBER_BYTES = 2**28

Read = tuple[Sequence[str], dict[str, Split]]


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each regular file. Links and devices are never followed."""
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                name = posixpath.normpath(member.name)
                unsafe = name.startswith(("/", "../")) or member.size > _MEMBER_BYTES
                if unsafe or not (member.isfile() or member.isdir()):
                    raise InputError(f"{path} has an unsafe member, {member.name!r}. Delete it.")
                if member.isfile() and not posixpath.basename(name).startswith("."):
                    yield name, archive.extractfile(member).read()  # type: ignore[union-attr]
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it to fetch it again.") from error


def _rule(size: int) -> Decoding:
    return Decoding((size, size, 3), square=True)


def _photo(content: bytes, size: int) -> np.ndarray:
    """A photograph as a batch of one, read as `predict` will read it."""
    small = _rule(size).shrink(plain.read_pixels(io.BytesIO(content)))
    return with_channels(to_bytes(small), 3)[None]


def _cifar(paths: Sequence[Path], label_bytes: int, names_file: str) -> Read:
    files = {posixpath.basename(name): content for name, content in _members(paths[0])}
    splits = {}
    for split, prefixes in (("train", ("data_batch", "train")), ("test", ("test",))):
        contents = [files.pop(n) for n in sorted(files) if n.startswith(prefixes) and ".bin" in n]
        records = np.frombuffer(b"".join(contents), "uint8").reshape(-1, label_bytes + 3072)
        images = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        splits[split] = Split(images.copy(), records[:, label_bytes - 1].astype("int64"))
    return files[names_file].decode().split(), splits


def read_cifar10(paths: Sequence[Path], size: int = 32) -> Read:
    return _cifar(paths, 1, "batches.meta.txt")


def read_cifar100(paths: Sequence[Path], size: int = 32) -> Read:
    return _cifar(paths, 2, "fine_label_names.txt")


def read_flowers(paths: Sequence[Path], size: int = 224) -> Read:
    """The classes have numbers only. `paths` are the images, the labels and the splits."""
    store, row_of = DiskImages((size, size, 3)), {}
    for name, content in _members(paths[0]):
        if name.endswith(".jpg"):
            row_of[int(name.removesuffix(".jpg").rpartition("_")[2])] = len(store)
            store.extend(_photo(content, size))
    labels = scipy.io.loadmat(paths[1])["labels"].ravel().astype("int64") - 1
    ids, splits = scipy.io.loadmat(paths[2]), {}
    for split, key in zip(SPLITS, ("trnid", "valid", "tstid"), strict=True):
        numbers = np.sort(ids[key].ravel().astype("int64"))
        splits[split] = Split(
            store.view(np.array([row_of[n] for n in numbers])), labels[numbers - 1]
        )
    return [str(number + 1) for number in range(labels.max() + 1)], splits


def read_food(paths: Sequence[Path], size: int = 224) -> Read:
    store, row_of, lists = DiskImages((size, size, 3)), {}, {}
    for name, content in _members(paths[0]):
        if "/images/" in name and name.endswith(".jpg"):
            row_of[name.partition("/images/")[2].removesuffix(".jpg")] = len(store)
            store.extend(_photo(content, size))
        elif "/meta/" in name and name.endswith(".txt"):
            lists[posixpath.basename(name)] = content.decode().split()
    names, splits = lists["classes.txt"], {}
    for split in ("train", "test"):
        keys = lists[f"{split}.txt"]
        labels = np.array([names.index(key.partition("/")[0]) for key in keys])
        splits[split] = Split(store.view(np.array([row_of[key] for key in keys])), labels)
    return names, splits


@dataclasses.dataclass(frozen=True)
class Publisher:
    """A publisher's files, each with its MD5, and what the MDMLP paper takes from them."""

    base_url: str
    files: dict[str, str]
    read: Callable[[Sequence[Path], int], Read]
    size: int
    classes: int


_TORONTO = "https://www.cs.toronto.edu/~kriz"

SOURCES = {
    "cifar10": Publisher(
        _TORONTO,
        {"cifar-10-binary.tar.gz": "c32a1d4ab5d03f1284b67883e8d87530"},
        read_cifar10,
        32,
        10,
    ),
    "cifar100": Publisher(
        _TORONTO,
        {"cifar-100-binary.tar.gz": "03b5dce01913d631647c71ecec9e9cb8"},
        read_cifar100,
        32,
        100,
    ),
    "flowers102": Publisher(
        "https://www.robots.ox.ac.uk/~vgg/data/flowers/102",
        {
            "102flowers.tgz": "52808999861908f626f3c1f4e79d11fa",
            "imagelabels.mat": "e0620be6f572b9609742df49c70aed4d",
            "setid.mat": "a5357ecc9cb78c4bef273ce3793fc85c",
        },
        read_flowers,
        224,
        102,
    ),
    "food101": Publisher(
        "https://data.vision.ee.ethz.ch/cvl",
        {"food-101.tar.gz": "85eeb15f3717b99a5da872d97d918f87"},
        read_food,
        224,
        101,
    ),
}


def load_official(name: str, size: int | None = None, data_dir: PathLike | None = None) -> Dataset:
    """Open a set by name, downloading it if need be. The default folder is `~/.keras/datasets`."""
    from zach_keras.sources.download import official_file  # Its libraries are slow to import.

    source, folder = SOURCES[name], Path(data_dir or "~/.keras/datasets").expanduser()
    for filename, md5 in source.files.items():
        official_file(f"{source.base_url}/{filename}", folder / filename, md5)
    names, splits = source.read([folder / file for file in source.files], size or source.size)
    train, val, test = map(splits.get, SPLITS)
    md5 = next(iter(source.files.values()))
    rule = _rule(size or source.size).as_dict() if source.size > 32 else None
    return Dataset(name, tuple(names), f"md5:{md5}", train, val, test, True, decoding=rule)
