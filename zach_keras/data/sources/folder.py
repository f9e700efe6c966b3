"""Finding image files, and reading their classes and splits from folder names."""

import dataclasses
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from ...files import PathLike
from ..decoding import dicom
from ..decoding import plain as formats
from ..decoding.files import listed

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_LITTER = (".ds_store", "thumbs.db", ".ipynb_checkpoints")


@dataclasses.dataclass(frozen=True, slots=True)
class Item:
    """One labelled file. `name` is its path as the user knows it: relative, with slashes."""

    path: Path
    name: str
    label: str
    split: str = "train"
    group: str | None = None


def clean(text: str) -> str:
    """Text as it is compared: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text.strip())


def _walk(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    real = folder.resolve()
    if real in parents:  # A link back to a folder that holds this one.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.lower() in _LITTER or entry.name.startswith("._"):
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, (*parents, real))
        else:
            yield folder / entry.name


def _sort_files(root: Path) -> tuple[list[Path], list[Path]]:
    """The images under a folder, and the other files."""
    images: list[Path] = []
    others: list[Path] = []
    for path in _walk(root):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        wanted = not hidden and (path.suffix.lower() in formats.SUFFIXES or dicom.is_dicom(path))
        (images if wanted else others).append(path)
    return images, others


def _left_out(paths: Sequence[Path], why: str) -> list[str]:
    files = "1 file" if len(paths) == 1 else f"{len(paths)} files"
    return [listed(f"Left out {files}: {why}.", paths, 10)] if paths else []


_NOT_IMAGES = "hidden, or not PNG, JPEG, TIFF, BMP, WebP or DICOM"


def find_images(sources: Sequence[PathLike]) -> tuple[list[Path], list[str]]:
    """The given files and the images under the given folders, with notes on what was left out."""
    images, others = [], []
    for source in map(Path, sources):
        found, rest = _sort_files(source) if source.is_dir() else ([source], [])
        images += found
        others += rest
    if not images:
        raise InputError(f"There are no images in {', '.join(map(str, sources))}.")
    return images, _left_out(others, _NOT_IMAGES)


def _split_folders(parts: Sequence[tuple[str, ...]]) -> dict[str, str]:
    """The top folders that are splits. One called "test" that holds images itself is a class."""
    tops = sorted({path[0] for path in parts if len(path) > 1})
    named = {top: SPLIT_NAMES[top.lower()] for top in tops if top.lower() in SPLIT_NAMES}
    nested = {top for top in named if any(p[0] == top and len(p) > 2 for p in parts)}
    if named and not nested and len(named) == len(tops):
        raise InputError(f"{', '.join(named)} must each hold one folder a class, not images.")
    if not nested or not ("train" in {named[top] for top in nested} or len(named) == len(tops)):
        return {}
    if len(set(named.values())) < len(named):
        raise InputError(f"Two of the folders {', '.join(named)} name one split. Merge them.")
    return named


def list_folder(root: Path) -> tuple[list[Item], list[str]]:
    """Read `CLASS/...` or `SPLIT/CLASS/...`. Deeper folders belong to their class."""
    images, others = _sort_files(root)
    parts = [path.relative_to(root).parts for path in images]
    splits = _split_folders(parts)
    items, loose = [], []
    for path, names in zip(images, parts, strict=True):
        if len(names) < 2 + bool(splits) or (splits and names[0] not in splits):
            loose.append(path)
        else:
            label, split = clean(names[bool(splits)]), splits.get(names[0], "train")
            items.append(Item(path, "/".join(names), label, split))
    if not items:
        found = f"{len(loose)} images outside any class folder" if loose else "no images"
        raise InputError(
            f"{root} holds {found}. Put each class in a folder of its own, "
            "or give a CSV file with the columns path and label."
        )
    notes = _left_out(others, _NOT_IMAGES) + _left_out(loose, "not in a class folder")
    used = {names[: 1 + bool(splits)] for names in parts}
    parents = [root / top for top in splits] or [root]
    if empty := [
        path
        for parent in parents
        for path in sorted(parent.iterdir())
        if path.is_dir() and path.name[0] != "." and path.relative_to(root).parts not in used
    ]:
        notes.append(listed(f"Left out {len(empty)} folders without images.", empty, 10))
    return items, notes
