"""What every command does around its work: quiet start-up, messages and exit status."""

import contextlib
import gc
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .settings import set_up

USER_ERROR = 2
INTERRUPTED = 130
_OBJECTS_BEFORE_COLLECTING = 20_000
"""Each command imports more later. Python's 700 would walk those objects over and over."""
_SLOW_OPTIONS = {"jax", "matplotlib", "scipy.signal", "sklearn"}
"""Keras and TensorFlow import these if they can, for features that no command uses."""


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Drop TensorFlow's logs, unless ZACH_KERAS_VERBOSE is set.

    Its C++ code writes some lines to descriptor 2 at any log level. That descriptor is therefore
    pointed at nothing, and Python's `sys.stderr` at a copy of the real one.
    """
    if os.environ.get("ZACH_KERAS_VERBOSE"):
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    stream, real = sys.stderr, os.dup(2)
    stream.flush()
    with (
        open(os.devnull, "w") as nothing,
        open(real, "w", 1, errors="backslashreplace") as copy,
        contextlib.redirect_stderr(copy if stream is sys.__stderr__ else stream),
        warnings.catch_warnings(),
    ):
        os.dup2(nothing.fileno(), 2)
        warnings.simplefilter("ignore")
        logging.disable(logging.ERROR)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
            os.dup2(real, 2)


def _load(keras: bool, backend: str) -> None:
    """Import the libraries, with the garbage collector off.

    The imports make a million lasting objects, which the collector would walk many times.
    """
    if first := "zach_keras" not in sys.modules:
        gc.disable()
        os.environ["ZACH_KERAS_IMPORT_ON_DEMAND"] = "1"
    set_up()
    if keras and "keras" not in sys.modules:
        hidden: dict[str, Any] = dict.fromkeys(_SLOW_OPTIONS - {backend} - set(sys.modules))
        sys.modules.update(hidden)  # An entry of None makes an import fail.
        try:
            importlib.import_module("keras")
        finally:
            for name in hidden:
                del sys.modules[name]
    if first:
        gc.freeze()
        gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
        gc.enable()


def run_command(
    work: Callable[[], int | None], backend: str = "tensorflow", keras: bool = True
) -> int:
    """Load the library, do the work, and return the exit status."""
    os.environ["KERAS_BACKEND"] = backend
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _quiet():
            _load(keras, backend)
            from zach_keras.errors import InputError, arguments_as_flags

            try:
                with arguments_as_flags():
                    return work() or 0
            except (InputError, OSError) as error:
                print(f"Error: {error}", file=sys.stderr)
                return USER_ERROR
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes any training.", file=sys.stderr)
        return INTERRUPTED
