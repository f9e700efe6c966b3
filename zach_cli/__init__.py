"""The `zach-keras` command: parsing and printing only.

Importing `zach_keras` loads Keras, which takes seconds, so it happens after the arguments are read.
"""

from .settings import set_up

__all__ = ["set_up"]
