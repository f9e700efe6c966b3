"""Uploaded files, read by `predict`'s own code, each with its own mask and covariates."""

import contextlib
import dataclasses
import functools
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..data.covariates import Cells, Covariate
from ..data.reader import Inputs
from ..data.signature import Signature
from ..data.unlabelled import load_inputs
from ..errors import InputError, counted
from ..inputs.reading import UnusableFiles
from ..sources.cells import SUFFIXES
from ..sources.reading import Reading
from ..text import spelling_key, words

_READING = {"image": Reading(), "case": Reading(case_by="folder"), "volume": Reading()}
"""By the kind of input. A request's files lie in one folder, so they make one case or series."""
_NAME_BYTES = 200
"""The most of a name that is kept on disk. File systems allow 255 bytes."""


class Part(NamedTuple):
    """One part of a form. `name` is a file's name, and None for a field of text."""

    field: str
    name: str | None
    content: bytes


class Uploaded(NamedTuple):
    """A request's files as the model takes them.

    Attributes:
        inputs: The decoded rows, under the names that were sent, with their covariates as columns.
        sent_names: By temporary path, the name under which each file was sent.
    """

    inputs: Inputs
    sent_names: Mapping[str, str]

    def reworded(self, text: str) -> str:
        """Put the names that were sent in place of the temporary paths in a text."""
        return _reworded(text, self.sent_names)


def _reworded(text: str, sent_names: Mapping[str, str]) -> str:
    longest_first = sorted(sent_names, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda path: sent_names[path[0]], text)


@functools.cache
def _folder_of(thread: int, role: str) -> tempfile.TemporaryDirectory:
    """Keep a folder for each thread. Making one for each request would cost as much as decoding."""
    return tempfile.TemporaryDirectory()


@contextlib.contextmanager
def _on_disk(files: Sequence[Part], role: str) -> Iterator[list[str]]:
    """Yield the paths of temporary copies. They keep the names' ends, which readers go by."""
    folder, paths = Path(_folder_of(threading.get_ident(), role).name), list[str]()
    try:
        for file in files:
            name = re.sub(r'[\0-\x1f<>:"|?*]', "_", re.split(r"[/\\]", file.name or "")[-1])
            name = name.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore")
            name = name.lstrip(".") or "image"
            if Path(name).suffix.lower() in SUFFIXES:  # A table could name any file of the server.
                raise InputError(f"{file.name} is a table. Send the images themselves.")
            while (folder / name).exists():
                name = f"{len(paths)}-{name}"
            (folder / name).write_bytes(file.content)
            paths.append(str(folder / name))
        yield paths
    finally:
        for path in folder.iterdir():
            path.unlink()


def _companions(parts: Sequence[Part], images: Sequence[int], field: str) -> list[Part]:
    """Find the parts under a field's name: one for each image, in order, or one for all of them.

    `images` are the places of the images among the `parts`.
    """
    key, others = spelling_key(field), sorted(set(range(len(parts))) - set(images))
    places = [place for place in others if spelling_key(parts[place].field) == key]
    # A lone value between two images is meant for one of them, and the other's was forgotten.
    is_for_all = len(places) == 1 and not images[0] < places[0] < images[-1]
    if len(places) != len(images) and not is_for_all:
        raise InputError(
            f"The model needs the field {field!r} for each image, in the images' order. "
            f"This request has {counted(len(images), 'image')} and {len(places)} of that field."
        )
    return [parts[place] for place in places]


def _field_of(covariate: Covariate, fields: Cells) -> str:
    """Find a covariate's field as `predict` finds its column: `Size (cm)` will do for `Size`."""
    try:
        return covariate.header_among(fields)
    except InputError:
        return covariate.name  # `_companions` says that it is missing, in a client's terms.


def _check_order(images: Sequence[Part], masks: Sequence[Part]) -> None:
    """Refuse a mask that is named after another image than the one in its place."""

    def phrase(file: Part) -> str:
        stem = Path((file.name or "").removesuffix(".gz")).stem
        return f" {' '.join(words(stem))} "

    phrases = list(map(phrase, images))
    for own, image, mask in zip(phrases, images, masks, strict=False):
        mask_phrase = phrase(mask)
        if own not in mask_phrase and any(other in mask_phrase for other in phrases):
            raise InputError(
                f"The mask {mask.name} is named after another image than {image.name}. "
                "Send the masks in the images' order."
            )


def _decoded(signature: Signature, paths: list[str], masks: list[str]) -> Inputs:
    source: list[str] | pd.DataFrame = paths
    if masks:
        each = masks if masks[1:] else masks * len(paths)
        source = pd.DataFrame({"path": paths, signature.decoding.mask_column: each})
    reading = _READING[signature.kind.name]
    inputs = load_inputs(source, signature.decoding, reading, signature.known_classes)
    # The slices of a series, or the sequences of a scan, are one picture with one mask.
    pictures = sum(1 + len(file.others) for file in inputs.files or ())
    if masks and len(masks) != pictures:
        raise InputError(
            f"This request has {counted(pictures, 'image')} and {counted(len(masks), 'mask')}. "
            "Send one mask for each image or scan."
        )
    return inputs


def _cells(field: str, values: list[str], sources: list[int | None], files: int) -> list[str]:
    """Give each row its value. `sources` says which of the request's `files` each row came from."""
    if len(set(values)) == 1:
        return values[:1] * len(sources)
    if len(sources) != files or None in sources:
        raise InputError(
            f"These files make {counted(len(sources), 'answer')}, so they cannot each have another "
            f"{field!r}. Send each case or scan in a request of its own."
        )
    return [values[source or 0] for source in sources]


@contextlib.contextmanager
def read_uploads(signature: Signature, parts: Sequence[Part]) -> Iterator[Uploaded]:
    """Decode a form's files, which are deleted afterwards.

    A covariate is a field of its own name, and a mask is a file in the field of the model's mask
    column. Every other file is an image.
    """
    mask_field = signature.decoding.mask_column
    mask_key = spelling_key(mask_field) if mask_field else None
    places = [
        place
        for place, part in enumerate(parts)
        if part.name is not None and spelling_key(part.field) != mask_key
    ]
    if not places:
        raise InputError("Send one or more files, as multipart/form-data.")
    images = [parts[place] for place in places]
    masks = _companions(parts, places, mask_field) if mask_field else []
    if any(mask.name is None for mask in masks):
        raise InputError(f"Send the mask's file as {mask_field!r}, and not its name.")
    _check_order(images, masks)
    texts: Cells = {part.field: [] for part in parts if part.name is None}
    fields = [_field_of(covariate, texts) for covariate in signature.covariates]
    typed = {
        field: [part.content.decode(errors="replace") for part in _companions(parts, places, field)]
        for field in fields
    }
    with _on_disk(images, "images") as paths, _on_disk(masks, "masks") as mask_paths:
        pairs = zip([*paths, *mask_paths], [*images, *masks], strict=True)
        sent_names = {path: file.name or os.path.basename(path) for path, file in pairs}
        # A series is read from its folder, and goes by the name of its first file.
        sent_names[os.path.dirname(paths[0])] = sent_names[paths[0]]
        try:
            inputs = _decoded(signature, paths, mask_paths)
        except UnusableFiles as error:
            # A client can give no flag, so it gets each file's fault without the advice.
            lines = (f"{path} cannot be used: {reason}." for path, reason in error.faults)
            raise InputError(_reworded("\n".join(lines), sent_names)) from None
        except InputError as error:
            raise InputError(_reworded(str(error), sent_names)) from None
        firsts = [os.fspath(file.path) for file in inputs.files or ()]
        numbers = {path: number for number, path in enumerate(paths)}
        sources = list(map(numbers.get, firsts))
        columns = {field: _cells(field, typed[field], sources, len(paths)) for field in typed}
        names = [_reworded(path, sent_names) for path in firsts]
        yield Uploaded(dataclasses.replace(inputs, names=names, columns=columns), sent_names)
