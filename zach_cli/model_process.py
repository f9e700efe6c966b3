"""A model in a process of its own, so that `predict` can read images while TensorFlow loads.

A thread would not do: importing and decoding both need the interpreter's lock. Calls and their
results are pickled through the process's standard input and output.
"""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, Self

from .process import run_command


class ModelProcess:
    """Stands in for the `LoadedModel` of a file. Its methods take one call at a time."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", "zach_cli.model_process", path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C reaches the command alone, which then ends it.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):  # A call may have been cut short.
            self._process.stdin.close()

    def signature(self) -> Any:
        from zach_keras.data.signature import signature_in_file

        return signature_in_file(self._path) or self._call("signature")

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):  # It has ended, and its last reply may say why.
            _send((method, arguments), self._process.stdin)
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            status = self._process.wait()
            raise OSError(f"The process that runs the model ended with status {status}.") from error
        if isinstance(reply, Exception):
            raise reply
        return reply


def _send(message: Any, pipe: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _answer_calls(path: str, replies: Any) -> None:
    """Answer until the command ends, or until an error that its user can fix."""
    from zach_keras.errors import InputError
    from zach_keras.workflows.predict import LoadedModel

    try:
        model = LoadedModel(path)
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            _send(getattr(model, method)(*arguments), replies)
    except (EOFError, pickle.UnpicklingError, BrokenPipeError):
        return
    except (InputError, OSError) as error:
        _send(error, replies)


if __name__ == "__main__":
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    os._exit(run_command(lambda: _answer_calls(sys.argv[1], pipe)))
