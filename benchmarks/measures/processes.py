"""Starting a process whose peak memory is measured."""

import sys


def python_module(*arguments: str) -> list[str]:
    """`python -m`, with a shell in between, or the child would inherit this process's peak."""
    return ["sh", "-c", '"$0" -m "$@"; :', sys.executable, *arguments]
