"""What a model's page tells its reader: what the model answers, what it takes, how well it did."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.covariates import Covariate, input_names
from ..data.signature import Signature
from ..decoding import formats
from ..errors import InputError
from ..evaluation.assessment import CLASS_METRICS
from ..evaluation.metrics import TITLES
from ..files import FORMULA, model_file
from ..inference.answers import answers_of
from ..runs.record import read_record
from ..tasks.regression import COVERAGE

Scores = Mapping[str, Any]
"""A run's record, or an assessment in that form."""


class _Wording(NamedTuple):
    """How the page presents one task.

    Attributes:
        heading, sentence: What it says of the answers, beside the names of the classes.
        scores: The scores that it leads with.
        several: Whether a label can name several classes.
        has_classes: Whether the outputs' names are listed.
    """

    heading: str
    sentence: str
    scores: tuple[str, ...]
    several: bool = False
    has_classes: bool = True


_WORDINGS = {
    "multiclass": _Wording(
        "Classes", "The model always picks one of these.", ("balanced_accuracy", "roc_auc")
    ),
    "ordinal": _Wording(
        "Grades", "The model always picks one of these grades.", ("quadratic_kappa", "within_one")
    ),
    "multilabel": _Wording(
        "Findings", "The model may report several of these, or none.", ("roc_auc", "macro_f1"), True
    ),
    "regression": _Wording(
        "Answer", "The model estimates a number.", ("mae", "coverage"), has_classes=False
    ),
}
_GROUPING = {
    "image": ("PNG, JPEG, TIFF, BMP, WebP, HEIC and DICOM images", ""),
    "case": (
        "videos, and PNG, JPEG, TIFF, BMP, WebP, HEIC and DICOM images",
        "The images of one folder, or loose images that are chosen together, make one case.",
    ),
    "volume": (
        "DICOM series, and NIfTI, NRRD and MetaImage scans",
        "The slices of one folder, or slices that are chosen together, make one scan.",
    ),
}
"""By the kind of input: the files that the server reads, and how the page joins them, if at all."""
_BROWSER_FILES = (
    "This page reads PNG, JPEG, WebP and BMP images of 8 bits. As in training, a photo is turned "
    "upright by its EXIF tag, and its colour profile is ignored."
)
_ADAPTED = "The model was adapted to another site, and has not been calibrated there."
_USUAL_CODES = [
    f"{sign}{digit * length}{end}"
    for sign in ("", "-")
    for digit in "1789"
    for length in range(1, 7)
    for end in ("", "7", "8", ".9", ".99")
]
"""Numbers that may stand for a missing value. The parser says which do in a given column."""


def page_facts(
    signature: Signature, description: str, scores: Scores | None, in_browser: bool
) -> dict[str, Any]:
    """Gather the facts that the page's scripts read.

    Args:
        signature: The signature of the model.
        description: What the model is for, in its author's words.
        scores: How well the model did, or None if that is not known.
        in_browser: Whether the browser decodes the files, and not the server.
    """
    task, decoding = signature.task, signature.decoding
    wording, covariates = _WORDINGS[task.name], signature.covariates
    title, _, rest = description.strip().partition("\n")
    if len(title) > 80:  # A sentence makes a poor heading.
        title, rest = "", description
    served, grouping = _GROUPING[signature.kind.name]
    if not decoding.case_by and not decoding.shape[0]:
        grouping = ""  # A model of clips joins no files, since each clip is a case.
    files = [
        _BROWSER_FILES if in_browser else f"This page reads {served}.",
        f"The model was trained on {' and '.join(signature.formats)} files."
        if signature.formats
        else "",
        grouping,
        "Each image needs a mask of the region to judge." if decoding.mask_column else "",
    ]
    return {
        "title": title or "Image model",
        "description": rest.strip(),
        "classes": task.names if wording.has_classes else [],
        "answers": {
            "heading": wording.heading,
            "sentence": wording.sentence,
            "several": wording.several,
            "interval": f"{COVERAGE:.0%} prediction interval",
        },
        "files": [" ".join(filter(None, files))],
        "performance": _performance(signature, scores),
        "rule": signature.rule_in_words(),
        "covariates": list(map(_field, covariates, input_names(covariates))),
        "mask": decoding.mask_column,
        "joins_folders": bool(grouping),
        "whole_suffixes": [] if decoding.sequences else formats.VOLUMES,
        "columns": _columns(signature),
        "formula": FORMULA.replace(r"\Z", "$"),  # JavaScript's name for the end of a text.
    }


def _columns(signature: Signature) -> list[str]:
    """List the headers that `predict --details` writes for a table of images and covariates."""
    task = signature.task
    outputs = np.ones((1, task.width), "float32")
    predicted = answers_of(task).columns(outputs, task.decide(outputs), ["path"])
    headers = ["path", *(header for header, _ in predicted)]
    for header in ("unfamiliar", *(covariate.name for covariate in signature.covariates)):
        while header in headers:
            header = f"_{header}"
        headers.append(header)
    return headers


def _field(covariate: Covariate, input_name: str) -> dict[str, Any]:
    name, unit = covariate.name, covariate.unit
    field = {"name": name, "title": name, "input": input_name, "levels": covariate.levels}
    if (numbers := covariate.numbers) is None:
        return field
    usual = np.array(_USUAL_CODES, float)[np.isnan(covariate.codes(_USUAL_CODES))]
    return field | {
        "title": name if f"({unit})" in name or not unit else f"{name} ({unit})",
        "unit": unit,
        "span": numbers.span and [float(f"{end:.3g}") for end in numbers.span],
        "missing_codes": [*(numbers.missing_codes or ()), *usual.tolist()],
    }


def scores_beside(source: Any, signature: Signature) -> Scores | None:
    """Read the record of the run that made a model, if the model's file lies in its folder."""
    with contextlib.suppress(TypeError, OSError, InputError):
        file = model_file(source)
        record = read_record(file.with_name("run.json"))
        if record["settings_id"] == signature.run:
            if record.get("model_bytes") == file.stat().st_size:
                return record
            changed = "The model was changed after this test, such as by calibrating it again."
            return {**record, "warnings": [changed, *record.get("warnings", [])]}
    return None


def _is_known(number: float | None) -> bool:
    return number is not None and not math.isnan(number)


def _estimate(score: Mapping[str, Any] | None, is_share: bool = False) -> str:
    """Write a score with its interval, if it has one."""

    def text(number: float) -> str:
        if is_share:
            return f"{number:.0%}"
        return f"{number:.2f}" if 0.1 <= abs(number) < 10 else f"{number:.3g}"

    if not score or not _is_known(score["value"]):
        return "not known"
    if not _is_known(score["low"]):
        return text(score["value"])
    return f"{text(score['value'])} ({text(score['low'])} to {text(score['high'])})"


def _summary(signature: Signature, scores: Scores) -> str:
    """Give the leading scores, and then how the positive class or the weakest one fares."""
    names = _WORDINGS[signature.task.name].scores
    shares = ("balanced_accuracy", "within_one", "coverage")
    text = " ".join(
        f"{TITLES[name]}: {_estimate(scores['scores'].get(name), name in shares)}."
        for name in names
    )
    found = {
        name: rates
        for name, rates in scores["class_scores"].items()
        if _is_known(rates["sensitivity"]["value"])
    }
    if not found:
        return text
    positive = getattr(signature.task, "positive", None)
    name = positive or min(found, key=lambda name: found[name]["sensitivity"]["value"])
    sensitivity, specificity = (
        _estimate(found.get(name, {}).get(rate), True) for rate in ("sensitivity", "specificity")
    )
    subject = f"For “{name}”" if positive else f"The model is weakest on “{name}”"
    return f"{text} {subject}: sensitivity {sensitivity}, specificity {specificity}."


def _performance(signature: Signature, scores: Scores | None) -> dict[str, Any]:
    cautions = [_ADAPTED] if signature.adapted else []
    if scores is None:
        unknown = "This page holds no test of the model. Ask its author for the model's report."
        return {"sentences": [unknown], "cautions": cautions, "tables": []}
    # One figure for several sites can hide that the model fails at one of them.
    parts = {f"At {site}. ": part for site, part in scores.get("sites", {}).items()} or {"": scores}
    rates, tables = ("sensitivity", "specificity"), []
    for where, part in parts.items():
        rows = [
            [name, *(_estimate(one[rate], True) for rate in rates)]
            for name, one in part["class_scores"].items()
        ]
        header = [where.rstrip(". ") or "Class", *(CLASS_METRICS[rate] for rate in rates)]
        tables += [[header, *rows]] if rows else []
    basis = (
        f"These scores come from {scores['method']}, with 95% confidence intervals in brackets. "
        "They hold only for images like those."
    )
    return {
        "sentences": [*(where + _summary(signature, part) for where, part in parts.items()), basis],
        "cautions": [*cautions, *scores.get("warnings", [])],
        "tables": tables,
    }
