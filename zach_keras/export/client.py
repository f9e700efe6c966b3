"""The short script that comes with each export."""

import pprint
from pathlib import Path

import jinja2
import keras

from ..errors import InputError, arg
from ..files import write_text
from .serving import names_of, statement

_FIRST_LINE = "# Written by zach-keras export, which replaces it with the model."


def client_path(out: Path, format: str) -> Path:
    if format == "savedmodel":
        return out / "assets.extra/client.py"
    return out.with_name(f"{out.name.replace('.', '_')}_client.py")


def check_client(path: Path) -> None:
    if path.exists() and not path.read_bytes().startswith(_FIRST_LINE.encode()):
        raise InputError(f"{path} exists, and no export wrote it. Choose another {arg('out')}.")


def write_client(model: keras.Model, out: Path, format: str, preprocessing: bool) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    script = environment.get_template("client.py.jinja").render(
        format=format,
        task=names_of(model).task,
        preprocessing=preprocessing,
        file=ascii(out.name),
        model=pprint.pformat(statement(model), sort_dicts=False),
    )
    write_text(client_path(out, format), f"{_FIRST_LINE}\n{script}")
