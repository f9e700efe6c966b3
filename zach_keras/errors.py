"""The errors that a user can fix. Commands print them as one message and exit with status 2."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad data, settings or files. The message names the cause and the fix."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which cannot be imported. "
            f'Install it from the checkout with: pip install ".[{extra}]"'
        ) from error
