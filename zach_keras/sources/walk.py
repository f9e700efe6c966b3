"""Finding the images below a folder, without the masks and thumbnails that come with them."""

import collections
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ..decoding import formats
from ..decoding.unsupported import refusal
from ..errors import InputError
from ..notes import Note
from ..notes import reading as notes
from ..text import words
from .manifest import Item

_LITTER = {".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints", "__macosx"}
_HEADERS, _DETACHED = (".mhd", ".nhdr"), re.compile(r"\.z?raw(\.gz)?$")
"""A scan's header may keep its voxels in a file beside it."""

_COMPANION = (
    "masks?|segs?|segmentations?|segmented|gt|groundtruths?|ground truths?|annotations?|anno"
    "|labels?|rois?|superpixels|overlays?|thumbs?|thumbnails?|tn|previews?|labelmaps?|lbl"
)
_HAS_COMPANION_WORD = re.compile(_COMPANION.replace(" ", ".?"), re.IGNORECASE)
_COMPANION_WORD = re.compile(rf"\b({_COMPANION})\b")
_COMPANION_FOLDER = re.compile(
    r"(\w+ )?(masks|segmentations|thumbs|thumbnails|previews)|ground ?truths?|annotations|ea dir"
)
_GENERIC_WORD = re.compile(r"\b(images?|imgs?|originals?|raw|inputs?|data|photos?|pictures?)\b")


def walk(folder: str, prefix: str = "", parents: tuple[str, ...] = ()) -> Iterator[Item]:
    """Yield every file, in order of name. An empty folder is yielded with a final slash."""
    if (real := os.path.realpath(folder)) in parents:  # A link back to a folder above.
        return
    entries = [
        entry
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)
        if entry.name.lower() not in _LITTER and not entry.name.startswith("._")
    ]
    if prefix and not entries:
        yield Item(folder, prefix)
    for entry in entries:
        if entry.is_dir():
            yield from walk(entry.path, f"{prefix}{entry.name}/", (*parents, real))
        else:
            yield Item(entry.path, prefix + entry.name)


def folders_of(item: Item) -> tuple[str, ...]:
    """Return the folders above a file, from the root, however its path was typed."""
    return Path(os.path.abspath(item.path)).parts[:-1]


def shared_length(paths: Iterable[Sequence[str]]) -> int:
    """Count the leading parts that all these paths have in common."""
    levels = zip(*paths, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda names: len(set(names)) == 1, levels))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or "/." in name


def is_generic(folder: str) -> bool:
    """Say whether a folder's name says no more than that it holds images."""
    return bool(_GENERIC_WORD.fullmatch(folder.casefold()))


def is_named_as_mask(path: str) -> bool:
    """Say whether a file or its folder is called a mask. That alone does not make it one."""
    return any(_COMPANION_WORD.search(" ".join(words(part))) for part in Path(path).parts[-2:])


def left_out(items: Sequence[Item], note: Callable[..., Note], *facts: str) -> list[Note]:
    """Return a note on these items' paths, if there are any."""
    return [note([item.path for item in items], *facts)] if items else []


def refuse_formats(paths: Iterable[str]) -> None:
    """Where no image was found, say what to do with the files' format, if that is known."""
    reasons = collections.defaultdict(list)
    for path in paths:
        if reason := refusal(path):
            reasons[reason].append(path)
    if reasons:
        reason = max(reasons, key=lambda reason: len(reasons[reason]))
        raise InputError(f"Files such as {reasons[reason][0]} cannot be read: {reason}.")


def companions(names: Sequence[str]) -> set[str]:
    """Return the masks and thumbnails among relative paths.

    A word such as "mask" does not suffice, since it may name a class. Either the path without that
    word is another image's, or the folder can hold nothing else.
    """
    suspects = [name for name in names if _HAS_COMPANION_WORD.search(name) or "@" in name]
    if not suspects:
        return set()
    spaced = functools.cache(lambda part: " ".join(words(part)))

    def parts(name: str) -> list[str]:
        return [spaced(part) for part in os.path.splitext(name)[0].split("/")]

    def key(pieces: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, (" ".join(_GENERIC_WORD.sub("", p).split()) for p in pieces)))

    def unmarked(name: str) -> Iterator[tuple[str, ...]]:
        """Yield the path without one such word, without it and what follows, and without all."""
        pieces = parts(name)
        for index, piece in enumerate(pieces):
            for match in _COMPANION_WORD.finditer(piece):
                for rest in (piece[match.end() :], ""):
                    yield key(
                        [*pieces[:index], piece[: match.start()] + rest, *pieces[index + 1 :]]
                    )
        yield key([_COMPANION_WORD.sub("", piece) for piece in pieces])

    def in_own_folder(name: str) -> bool:
        return any(_COMPANION_FOLDER.fullmatch(part) for part in parts(name)[:-1])

    keys = {key(parts(name)) for name in names}
    twins = {n for n in suspects if any(k in keys and k != key(parts(n)) for k in unmarked(n))}
    apart = twins | set(filter(in_own_folder, suspects))
    classes = {name.rpartition("/")[0] for name in names if name not in apart}
    # "with_masks" beside "without_masks" are classes: nothing is left without them.
    return apart if classes else twins


def named_as_masks(items: Sequence[Item], suspect: Sequence[bool]) -> list[bool]:
    """Mark the suspects that are named after an ordinary neighbour, or called masks beside one."""

    def name_of(item: Item) -> tuple[str, ...]:
        folder, _, name = item.name.rpartition("/")
        return folder, *words(os.path.splitext(name.removesuffix(".gz"))[0])

    def shortened(item: Item) -> Iterator[tuple[str, ...]]:
        folder, *parts = name_of(item)
        yield from ((folder, *parts[:n]) for n in range(1, len(parts)) if not parts[n].isdigit())
        yield from [(folder, *parts[1:])] if parts and not parts[0].isdigit() else ()

    if not any(suspect):
        return list(suspect)
    others = {name_of(item) for item, odd in zip(items, suspect, strict=True) if not odd}
    # A patient's folder may keep its masks in a folder of their own.
    holders = {name[0] for name in others} | {name[0].rpartition("/")[0] for name in others} - {""}

    def is_called_one(item: Item) -> bool:
        folder, *parts = name_of(item)
        above, _, last = folder.rpartition("/")
        if _COMPANION_WORD.search(" ".join(parts)) and folder in holders:
            return True
        return bool(_COMPANION_WORD.search(" ".join(words(last)))) and above in holders

    return [
        odd and (is_called_one(item) or not others.isdisjoint(shortened(item)))
        for item, odd in zip(items, suspect, strict=True)
    ]


def images_below(folder: str) -> tuple[list[Item], list[Item], list[Note]]:
    """Return the images, the other files, and notes on all that was left out."""
    images, others, empty = [], [], []
    for item in walk(folder):
        if item.name.endswith("/"):
            empty += [] if is_hidden(item.name) else [item]
        elif not is_hidden(item.name) and formats.is_image(item.path):
            images.append(item)
        else:
            others.append(item)
    extra = companions([item.name for item in images])
    masks = [item for item in images if item.name in extra]
    headers = {os.path.splitext(item.path)[0] for item in images if item.path.endswith(_HEADERS)}
    others = [item for item in others if _DETACHED.sub("", item.path) not in headers]
    reasons = dict.fromkeys(filter(None, (refusal(item.path) for item in others)))
    said = left_out(others, notes.not_images, formats.NAMES, *reasons)
    said += left_out(empty, notes.empty_folders)
    said += left_out(masks, notes.masks_left_out)
    return [item for item in images if item.name not in extra], others, said
