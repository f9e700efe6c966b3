"""From what a table says about an image to its file."""

import collections
import functools
import itertools
import os
import re
import unicodedata
import urllib.parse
from collections.abc import Iterable

from ..decoding import formats, video, volumes
from ..decoding.source import Source
from ..errors import InputError
from .sequences import subject_and_sequence
from .walk import companions, is_hidden, is_named_as_mask, walk

_UPLOAD = re.compile(r"(?:.*/upload/(?:\d+/)?)?[0-9a-f]{8,9}-([^/]+)")
"""Label Studio puts a random prefix before the name of an uploaded file."""
_LOCAL_FILE = "/data/local-files/?d="


def as_path(cell: str) -> str:
    """Return a cell with forward slashes. A `manifest.csv` escapes bytes that are not Unicode."""
    cell = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), cell)
    return cell.replace("\\", "/")


def _as_uploaded(name: str) -> str:
    """Return a file's name as Label Studio keeps it: without spaces or brackets."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _stem(name: str) -> str:
    """Remove an image's suffix, but no other: an id may hold dots of its own."""
    suffixes = (*formats.SUFFIXES, *formats.dicom.SUFFIXES, *formats.VOLUMES, *video.SUFFIXES)
    return next((name.removesuffix(end) for end in suffixes if name.endswith(end)), name)


def _number(stem: str) -> str:
    """Return a number in one form, since a spreadsheet writes 007 as 7, and pandas as 7.0."""
    match = re.fullmatch(r"0*(\d+)(\.0+)?", stem)
    return match[1] if match else stem


_KEYS = (
    lambda name: name,
    _stem,
    lambda name: os.path.splitext(name)[0],
    lambda name: _number(_stem(name)),
    _as_uploaded,
)
"""Ever looser views of a file's name. `Locator.find` has a view of the id for each."""


class Locator:
    """Finds files by path, or else by name or stem, in any case, anywhere below a root.

    Args:
        root: The folder.
        confined: Search the root even for an absolute path that exists outside it.
        masks: Find masks too.
    """

    def __init__(self, root: str, confined: bool = False, masks: bool = False) -> None:
        self.root, self._confined, self._masks = root, confined, masks

    def direct(self, name: str) -> str | None:
        """Return the path that a cell gives in full, if it exists."""
        path = os.path.join(self.root, name)
        if not (name.isascii() or os.path.exists(path)):  # macOS keeps accents apart from letters.
            path = unicodedata.normalize("NFD", path)
        if self._confined and not os.path.abspath(path).startswith(os.path.abspath(self.root)):
            return path if not os.path.isabs(name) and os.path.isfile(path) else None
        is_folder = os.path.isabs(name) and os.path.isdir(path)
        return os.path.normpath(path) if is_folder else path if os.path.isfile(path) else None

    @functools.cached_property
    def _files(self) -> dict[str, list[str]]:
        """The parts of each relative path, by the path."""
        names = [item.name for item in walk(self.root) if not is_hidden(item.name)]
        return {name: _fold(name).split("/") for name in names if not name.endswith("/")}

    @functools.cached_property
    def _companions(self) -> set[str]:
        return companions(list(self._files))

    @functools.cached_property
    def _folders(self) -> set[str]:
        return {part for parts in self._files.values() for part in parts[:-1]}

    @functools.cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        indexes: list[dict[str, list[str]]] = [collections.defaultdict(list) for _ in _KEYS]
        for name, parts in self._files.items():
            for index, key in zip(indexes, _KEYS, strict=True):
                index[key(parts[-1])].append(name)
        return indexes

    def find(self, name: str) -> list[str]:
        """Return the files that a cell could mean, or else the folders: none, one or several."""
        if _LOCAL_FILE in name:
            name = urllib.parse.unquote(name.partition(_LOCAL_FILE)[2])
        found = self._find(name)
        if not found and (upload := _UPLOAD.fullmatch(name)):
            return self._find(urllib.parse.unquote(upload[1]))
        return found

    def _find(self, name: str) -> list[str]:
        if path := self.direct(name):
            return [path]
        *folders, last = _fold(name).split("/")
        folders = [folder for folder in folders if folder not in ("", ".", "..")]
        for start in range(1, len(folders)):  # The table may once have lain in a folder above.
            if path := self.direct("/".join(name.split("/")[start - len(folders) - 1 :])):
                return [path]
        if scans := self._scans_of(last, folders):
            return scans
        wanted = (last, _stem(last), _stem(last), _number(_stem(last)), last)
        for index, key in zip(self._indexes, wanted, strict=True):
            if files := self._best(index.get(key, []), folders):
                return files
        if name.strip("./") and os.path.isdir(folder := os.path.join(self.root, name)):
            return [os.path.normpath(folder)]
        ending = "/".join(["", *folders, last]).rstrip("/")
        fitting = [holder for holder in self._holders.get(ending.rpartition("/")[2], ()) if ending]
        return [os.path.join(self.root, f) for f in fitting if _fold(f"/{f}").endswith(ending)]

    @functools.cached_property
    def _scans(self) -> dict[str, list[str]]:
        """The files of whole scans by their stems, with and without the name of a sequence."""
        by_id = collections.defaultdict(list)
        for name in (name for name in self._files if name.lower().endswith(formats.VOLUMES)):
            subject = os.path.basename(subject_and_sequence(_fold(name))[0])
            has_id = any(map(str.isdigit, subject))  # Not the name of a class's folder.
            for key in {subject * has_id, _stem(self._files[name][-1])} - {""}:
                by_id[key].append(name)
        return by_id

    def _scans_of(self, id: str, folders: list[str]) -> list[str]:
        """Return an id's scans, but no segmentation maps. A patient's sequences count as one."""
        names = [n for n in self._scans.get(id, ()) if not folders or folders[-1] in self._files[n]]
        paths = [os.path.join(self.root, name) for name in names]
        if not self._masks:
            paths = [p for p in paths if not (is_named_as_mask(p) and volumes.is_map(p))]
            if names and not paths:
                raise InputError(f"The id {id} names only a segmentation map, {names[0]}.")
        subjects, sequences = (
            zip(*map(subject_and_sequence, paths), strict=True) if paths else ((), ())
        )
        if len(set(subjects)) == 1 and len(set(sequences)) == len(paths) > 1:
            return [Source(paths[0], dict(zip(sequences, paths, strict=True)))]
        return paths

    @functools.cached_property
    def _holders(self) -> dict[str, list[str]]:
        """The folders that hold files, by their names."""
        by_name = collections.defaultdict(list)
        for folder in filter(None, dict.fromkeys(map(os.path.dirname, self._files))):
            by_name[_fold(os.path.basename(folder))].append(folder)
        return by_name

    def namesakes(self, names: Iterable[str]) -> list[str]:
        """Return the files of any format whose stem is that of one of these cells."""
        stems = {_stem(_fold(name).rpartition("/")[2]) for name in names}
        files = (file for stem in stems for file in self._indexes[2].get(stem, ()))
        return [os.path.join(self.root, file) for file in files]

    def _best(self, names: list[str], folders: list[str]) -> list[str]:
        """Return the images that share most of their last folders with the cell."""
        fits = collections.defaultdict(list)
        for name in names:
            parents = self._files[name][:-1]
            shared = sum(itertools.takewhile(bool, map(str.__eq__, parents[::-1], folders[::-1])))
            # "a/1.png" is missing, and not "b/1.png", if there is a folder called a.
            elsewhere = folders and not shared and folders[-1] in self._folders
            extra = not (shared or self._masks) and name in self._companions
            if not (elsewhere or extra) and formats.is_image(path := os.path.join(self.root, name)):
                fits[shared].append(path)
        return list({os.path.realpath(p): p for p in fits[max(fits)]}.values()) if fits else []
