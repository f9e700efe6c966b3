"""Opening what earlier format versions stored. Each function gives today's schema."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError
from .files import digest, read_csv
from .version import FORMAT_VERSION

_FIRST_LOGIT_SCALE = 1.5
_LAST_REVISION_WITH = {
    1: "shrinks_in_floats shows_padding",
    2: "one_window_for_all_frames identity_rescale_is_deep keeps_every_cine_frame "
    "mirrors_unoriented_scans",
    3: "needs_both_rescale_tags darkens_byte_tables slide_tiles_are_frames clips_as_stored "
    "stains_are_pages background_by_edges mask_by_index",
}


def first_defaults(model: str) -> dict[str, Any]:
    """Give a model's defaults in version 1, whose files hold only the options that differ."""
    return json.loads(Path(__file__).with_name("first_defaults.json").read_text()).get(model, {})


def signature_fields(stored: Mapping[str, Any], has_views: bool = False) -> dict[str, Any]:
    """Update the JSON of a `ClassNames` layer, in a model that may average over views."""
    fields, version = dict(stored), stored.get("format_version", 1)
    if version > FORMAT_VERSION:
        raise InputError("This model was written by a newer release. Upgrade zach-keras.")
    if model := fields.get("model"):
        fields["options"] = first_defaults(model) | fields.get("options", {})
    if familiar := fields.get("familiar"):  # Before version 4, every pixel was described.
        fields["familiar"] = {"stride": 1, **familiar}
    # Version 1 multiplied the tuned recipe's classifier by its logit scale, and did not say so.
    tuned = model == "zach-vit-plus" or (has_views and model and ":" not in model)
    if version == 1 and tuned and len(fields["names"]) > 2:
        fields["classifier_scale"] = _FIRST_LOGIT_SCALE
    # In version 2, `calibrate` went on to name its folder, which can identify a ward.
    if version == 2 and (rule := fields.get("rule")):
        images = re.sub(r"(?s)^(\d+ \w+) of .*", r"\1", rule.get("chosen_on", ""))
        fields["rule"] = {**rule, "chosen_on": images}
    return fields


def covariate_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Update a covariate. Before version 4 it stored no unit, and only its mean and deviation."""
    if "numbers" in stored or stored["levels"] is not None:
        return dict(stored)
    reach = 3 * stored["spread"]
    span = [stored["centre"] - reach, stored["centre"] + reach]
    return {**stored, "numbers": {"name": stored["name"], "span": span, "missing_codes": []}}


def decoding_quirks(revision: int) -> list[str]:
    """Return the fields of `decoding.quirks.Quirks` that a revision of the decoding rule had."""
    later = (names for last, names in _LAST_REVISION_WITH.items() if revision <= last)
    return " ".join(later).split()


def layer_config(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Update the settings of a `Calibration` layer, or of a compiled model's loss or metric."""
    names = {"source": "activation", "hints": "teacher_features"}
    config = {names.get(key, key): value for key, value in stored.items()}
    if "independent" in config:
        config["link"] = "sigmoid" if config.pop("independent") else "softmax"
    if isinstance(task := config.get("task"), str):
        config["task"] = {"task": task, "names": list(map(str, config["labels"]))}
    return config


def run_record(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Update a `run.json`. Version 1 had two schemas, and what one did not hold is left empty."""
    if stored["format_version"] > 1:
        return dict(stored)
    settings = stored["settings"]
    record: dict[str, Any] = {"positive_class": None, "threshold": None, "notes": []}
    record["task"] = "multiclass"
    record["options"] = first_defaults(settings["model"]) | settings["options"]
    if "settings_id" in stored:
        judged = stored["scores"].get(settings["splits"][-1], {})
        scores = {name: {"value": v, "low": None, "high": None} for name, v in judged.items()}
        record |= {"method": "", "images": 0, "class_scores": {}, "confusion_matrix": []}
        return record | {**stored, "kind": "benchmark", "scores": scores | stored["scores"]}
    record |= {**stored, "kind": "train", "dataset": "", "official": False}
    record |= {"model": settings["model"], "seed": settings["seed"]}
    record |= {"recipe": settings["recipe"]["name"], "full_recipe": settings["recipe"]}
    return record | {"settings_id": digest(settings)}


def unknown_patients(cells: pd.Series, version: int) -> np.ndarray:
    """Mark the predictions without a patient. Before version 4, those had a name in brackets."""
    is_bracketed = cells.str.startswith("(") & (version < 4)
    return ((cells == "") | is_bracketed).to_numpy()


def ledger_columns(folder: Path) -> dict[str, Any]:
    """Build the ledger of a run from before version 4, which listed only its tested images."""
    table = read_csv(folder / "predictions.csv")
    labels = table["true_label" if "true_label" in table else "true_value"]
    digests: dict[str, str] = {}
    if (folder / "columns.csv").is_file():
        digests = dict(read_csv(folder / "columns.csv").iloc[:, :2].to_numpy())
    return {
        "name": table["path"],
        "digest": [digests.get(name, "") for name in table["path"]],
        "patient": table.get("patient", ""),
        "label": labels,
        "first_label": labels,
        "part": [int(fold or 1) for fold in table.get("fold", [""] * len(table))],
        "chosen": False,
    }
