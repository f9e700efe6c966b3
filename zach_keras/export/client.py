"""The short script that comes with each export."""

import pprint
from pathlib import Path

import jinja2
import keras

from ..files import FORMULA, write_text
from ..models.signature import is_packaged
from ..outputs import replacing
from .rules import rule_of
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
    # The SavedModel of a bare network has no `serve_bytes`, so zach-keras must read its files.
    stands_alone = reads_plain_files(model) and (is_packaged(model) or format != "savedmodel")
    template = "client.py.jinja" if stands_alone else "reading_client.py.jinja"
    script = environment.get_template(template).render(
        format=format,
        formula=FORMULA,
        decision=rule_of(exported_signature(model).task).client_template,
        preprocessing=preprocessing,
        file=ascii(out.name),
        model=pprint.pformat(statement(model), sort_dicts=False),
    )
    with replacing(client_path(out, format), overwrite) as path:
        write_text(path, script)
