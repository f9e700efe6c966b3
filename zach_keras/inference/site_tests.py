"""Whether a model that `adapt` moved to another site has been tested there.

`calibrate` writes a new model, whose signature says so. `evaluate` leaves its model's file as it
is, so it keeps a receipt in the user's cache folder. Without that receipt, as on another machine,
the model counts as untested.
"""

import contextlib
import hashlib
import json
from pathlib import Path

import keras
import platformdirs

from ..files import write_text
from ..models.signature import is_packaged, signature_of
from ..notes import Note
from ..notes import shift as notes


def _receipt(model: keras.Model) -> Path:
    """Name the receipt by the model's weights and by the site that is familiar to it."""
    familiar = signature_of(model).familiar
    digest = hashlib.sha256(json.dumps(familiar and familiar.as_dict()).encode())
    for values in model.get_weights():
        digest.update(values.tobytes())
    return platformdirs.user_cache_path("zach-keras") / "tested" / digest.hexdigest()


def record_site_test(model: keras.Model, score: str) -> None:
    """Remember the score that an adapted model reached at its new site."""
    with contextlib.suppress(OSError):  # Without a cache, the warning simply stays.
        write_text(_receipt(model), score)


def forget_site_test(model: keras.Model) -> None:
    with contextlib.suppress(OSError):
        _receipt(model).unlink()


def site_notes(model: keras.Model) -> list[Note]:
    """Say whether an adapted model was tested at its site. Any other model has no such note."""
    if not signature_of(model).adapted:
        return []
    try:
        return [notes.site_tested(_receipt(model).read_text())]
    except OSError:
        return [notes.site_untested()]


def rule_and_site(model: keras.Model) -> list[str]:
    """Say how the model decides, and whether it was tested at a site that it was adapted to."""
    if not is_packaged(model):
        return ["This network holds no rule, so its highest output is chosen."]
    return [*signature_of(model).rule_in_words(), *site_notes(model)]
