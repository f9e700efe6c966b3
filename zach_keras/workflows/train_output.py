"""What a finished training run records, and the files of its folder."""

import dataclasses
import functools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Split
from ..data.decoding.rule import conform
from ..data.kinds import VOLUME
from ..data.sampling import rows_by_class
from ..data.summary import Inspection
from ..evaluation.assessment import Assessment, plain
from ..evaluation.cross_validation import OutOfFold, cross_validate
from ..evaluation.protocols import EvaluationProtocol
from ..layers import ClassNames
from ..models.linear import LARGEST_VOLUME_SIDE
from ..models.trained import save_model
from ..reporting.model_card import write_model_card
from ..reporting.model_report import Report, Training
from ..runs.record import RunRecord, write_record
from ..runs.train_folder import FILES
from ..targets import task_of
from ..training.checkpoint import write_history
from ..training.fit import FitResult, fit_network
from ..training.recipes import Recipe
from ..training.runtime import Runtime
from .evaluate import report_on
from .verify import verify_saved

FLOOR_IMAGES = 2000
FLOOR_SIDE = 32


def as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A call as it can be repeated. What JSON cannot hold, such as an array, is only named."""

    def convert(value: Any) -> Any:
        if isinstance(value, Recipe | Runtime):
            return dataclasses.asdict(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"

    flat = {**arguments, **arguments["load_options"]}
    del flat["load_options"]
    if not isinstance(flat["data"], str | os.PathLike):
        flat["data"] = convert(flat["data"])
    for name in ("data", "init", "weights", "teacher", "unlabelled", "image_root", "out"):
        if isinstance(path := flat.get(name), str | os.PathLike) and os.path.exists(path):
            flat[name] = os.path.abspath(path)
    return json.loads(json.dumps(flat, default=convert, skipkeys=True))


def write_run(
    stage: Path,
    record: RunRecord,
    report: Report,
    fitted: FitResult,
    found: OutOfFold,
    protocol: EvaluationProtocol,
    inspection: Inspection,
    shareable: bool,
) -> Report:
    """Write every file but the fingerprints, and return the report with its account of training."""
    floor, trained = _floor(protocol, report.task.names), protocol.folds[-1].train
    described = _describe(record, trained)
    training = Training(trained, floor, found.histories, protocol.watched, described, inspection)
    report = dataclasses.replace(report, training=training)
    save_model(fitted.model, stage / "model.keras")
    verify_saved(stage / "model.keras", fitted, protocol.tested)
    write_history(stage / "history.csv", fitted.history)
    report.write_report(stage / "report.html", shareable, overwrite=True)
    report.write_predictions(stage / "predictions.csv", overwrite=True)
    if report.folds is not None:
        report.write_review(stage / "review.csv")
    write_model_card(stage / "model-card.md", report)
    record["data"], record["rule"] = inspection.as_dict(), list(report.rule)
    record["floor"] = plain(floor.scores)
    record["model_bytes"] = (stage / "model.keras").stat().st_size
    record["files"] = [name for name in FILES if (stage / name).exists()]
    write_record(stage / "run.json", record)
    return report


def _floor(protocol: EvaluationProtocol, names: ClassNames) -> Assessment:
    """Logistic regression under the same splits, from small, balanced samples.

    It picks the most probable class: the model's threshold would mean nothing on its scale.
    """
    names = task_of(names).with_thresholds({})
    *size, channels = protocol.tested.images.shape[1:]
    most = LARGEST_VOLUME_SIDE if protocol.tested.kind is VOLUME else FLOOR_SIDE
    shape = (*(side and min(side, most) for side in size), channels)
    each = max(1, FLOOR_IMAGES // len(names.names))

    def small(split: Split) -> Split:
        if split is not protocol.tested:
            split = split.take(rows_by_class(split.labels, each, np.random.RandomState(0)))
        return Split(conform(split.images, shape), split.labels)

    candidate = functools.partial(
        fit_network, class_names=names, model="logreg", runtime=Runtime("single")
    )
    found = cross_validate(candidate, protocol.with_images(small))
    return report_on(found.last.model, protocol.tested, found.probabilities, protocol.method, ())


def _describe(record: RunRecord, trained: Split) -> dict[str, str]:
    def listing(values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())

    shape = " x ".join(map(str, filter(None, record["settings"]["image_shape"])))
    even = (
        "Rare findings were shown more"
        if record["task"] == "multilabel"
        else "Each class was shown equally"
    )
    balanced = f" {even} often." if record["full_recipe"]["balanced"] else ""
    return {
        "Model": f"{record['model']}, {record['params']:,} parameters",
        "Started from": record["weights"],
        "Images": f"{len(trained)}, at {shape}.{balanced}",
        "Recipe": f"{record['recipe']}: {listing(record['plan'])}, seed {record['seed']}",
        "Floor": f"up to {FLOOR_IMAGES} of the training images, at up to {FLOOR_SIDE} px",
        "Run": f"{listing(record['runtime'])}, {record['train_seconds']:.0f} s",
        "Versions": listing(record["versions"]),
        "Data checksum": record["settings"]["data_checksum"],
    }
