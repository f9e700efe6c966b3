"""Starting a process whose peak memory is measured."""

import sys


def python_module(*arguments: str) -> list[str]:
    """Wrap `python -m` in a shell, so that the child does not inherit this process's peak."""
    return ["sh", "-c", '"$0" -m "$@"; :', sys.executable, *arguments]
