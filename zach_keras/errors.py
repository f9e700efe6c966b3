"""The errors that a user can fix. Commands print them as one message and exit with status 2."""

import contextlib
import importlib
import shlex
from collections.abc import Iterator, Sequence
from types import ModuleType

_as_flags = False


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause and the fix.

    Example:
        >>> try:
        ...     zk.load_dataset("no-such-folder")
        ... except zk.InputError as error:
        ...     print(str(error).split(".")[0])
        no-such-folder is not a file, a folder or the name of a data set
    """


def arg(name: str, value: object = None) -> str:
    """An argument as the reader of a message would type it: in Python, or as a command's flag."""
    if not _as_flags:
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"


@contextlib.contextmanager
def arguments_as_flags(on: bool = True) -> Iterator[None]:
    """Make `arg` name flags. A command does all its work inside this."""
    global _as_flags
    before, _as_flags = _as_flags, on
    try:
        yield
    finally:
        _as_flags = before


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def abbreviated(items: Sequence[object], limit: int = 10) -> str:
    """Join items for a sentence, which stays short however many there are."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def listed(heading: str, items: Sequence[object], limit: int | None = None) -> str:
    """A heading, then one indented line an item.

    A shared report keeps the heading alone, so paths and patients belong in the items.
    """
    lines = [f"  {item}" for item in items[:limit]]
    more = [f"  and {len(items) - len(lines)} more"] if len(lines) < len(items) else []
    return "\n".join([heading, *lines, *more])


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported. "
            f'Install it from the checkout with: pip install ".[{extra}]"'
        ) from error
