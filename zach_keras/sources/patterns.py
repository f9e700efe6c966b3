"""Ids from a regular expression on the path, however that path was typed."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import InputError, arg
from .manifest import Item, Manifest


def _tail(item: Item, depth: int) -> str:
    """Return the last parts of an item's path."""
    parts = (item.relative or item.name).split("/")
    whole = parts if depth <= len(parts) else Path(os.path.abspath(item.path)).parts
    return "/".join(whole[-depth:])


def _texts(item: Item, depth: int | None) -> Iterator[str]:
    """Yield what to search: as much of the path as in training, the relative path, and more."""
    relative = (item.relative or item.name).count("/") + 1
    longer = range(relative + 1, relative + 4) if item.relative else ()
    return (_tail(item, parts) for parts in (depth or relative, relative, *longer))


def matched(option: str, text: str, manifest: Manifest, stored: bool) -> list[str]:
    """Return a pattern's first group, or its whole match, for each item; or else a blank.

    Args:
        option: "group_by" or "case_by".
        text: The pattern.
        manifest: The items to match. Its settings record how much of a path the pattern needs.
        stored: Whether this is the pattern of a model's training.
    """
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise InputError(f"{arg(option, text)} is not a valid pattern: {error}.") from error

    def search(texts: Iterable[str]) -> str:
        match = next(filter(None, map(pattern.search, texts)), None)
        return (match and match[min(1, pattern.groups)]) or ""

    items = manifest.items
    trained = manifest.reading.stored.get("depths", {}).get(option) if stored else None
    ids = [search(_texts(item, trained)) for item in items]
    for depth in range(1, 2 + max(item.name.count("/") for item in items)):
        if all(search([_tail(item, depth)]) == id for item, id in zip(items, ids, strict=True)):
            manifest.settings.setdefault("depths", {})[option] = depth
            break
    return ids
