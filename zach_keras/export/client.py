"""The short script that comes with each export."""

import pprint
from pathlib import Path

import jinja2
import keras

from ..files import FORMULA, write_text
from ..models.signature import is_packaged
from ..outputs import replacing
from .serving import exported_signature, reads_plain_files, statement


def client_path(out: Path, format: str) -> Path:
    if format == "savedmodel":
        return out / "assets.extra/client.py"
    return out.with_name(f"{out.name.replace('.', '_')}_client.py")


def write_client(
    model: keras.Model, out: Path, format: str, preprocessing: bool, overwrite: bool
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    plain = reads_plain_files(model) and (is_packaged(model) or format != "savedmodel")
    script = environment.get_template(
        "client.py.jinja" if plain else "reading_client.py.jinja"
    ).render(
        format=format,
        formula=FORMULA,
        task=exported_signature(model).task,
        preprocessing=preprocessing,
        file=ascii(out.name),
        model=pprint.pformat(statement(model), sort_dicts=False),
    )
    with replacing(client_path(out, format), overwrite) as path:
        write_text(path, script)
