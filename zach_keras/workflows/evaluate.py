"""Scoring a trained model on labelled images."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from ..data.copies.search import Copies
from ..data.covariates import covariate_notes
from ..data.dataset import Split
from ..evaluation.assessment import subgroups_of
from ..evaluation.corruptions import CLEAN, CORRUPTIONS, each_corruption
from ..evaluation.protocols import patient_notes
from ..files import PathLike
from ..inference.predictor import Predictor
from ..inference.site_tests import record_site_test, site_notes
from ..models.joint import with_covariates
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model, network_of
from ..notes import Note
from ..notes import protocols as say
from ..progress import progress
from ..reporting.model_report import Report
from ..runs.fingerprints import overlap_notes
from ..tasks.task import Classes
from .loading import default_split, in_model_classes, load_for_model, novelty_of
from .predict import outputs_of_model


def report_on(
    model: keras.Model,
    split: Split,
    outputs: np.ndarray,
    method: str,
    notes: Sequence[Note],
    **more: Any,
) -> Report:
    """Apply a model's decision rule to its outputs. `more` are other fields of a `Report`."""
    signature = signature_of(model)
    name = signature.model or network_of(model).name
    fields: dict[str, Any] = {
        "predictions": signature.task.decide(outputs),
        "prevalence": signature.calibration and signature.calibration.prevalence,
        "model_name": f"{name} model of {model.count_params():,} parameters",
        "rule": signature.rule_in_words(),
        "decoding": signature.decoding,
        "covariates": [covariate.name for covariate in signature.covariates],
    }
    return Report(split, signature.task, outputs, method=method, notes=(*notes,), **fields | more)


def evaluate(
    model: PathLike | keras.Model,
    data: Any,
    *,
    split: str | None = None,
    subgroup: str | Iterable[str] | None = None,
    robustness: bool = False,
    verbose: bool = False,
    **load_options: Any,
) -> Report:
    """Score a model. Classes are matched by name; images of a class that it lacks count as errors.

    Args:
        model: A trained model, or its `.keras` file.
        data: Anything that `load_dataset` takes.
        split: Default: test, or else val, or else all the images.
        subgroup: One or several columns of a table to give scores by.
        robustness: Also score the images under noise, blur and other corruptions.
        verbose: Show progress.
        **load_options: For `load_dataset`, such as `group_by` and `skip_bad`.

    Example:
        >>> report = zk.evaluate(model, (images, labels))
        >>> print(report.scores["accuracy"])
        1.000 (0.858 to 1.000)
        >>> report.write_report("evaluation.html")
    """
    source, model = model, load_model(model)
    signature = signature_of(model)
    dataset = load_for_model(signature, data, verbose=verbose, **load_options)
    name = split or default_split(dataset)
    part = in_model_classes(signature.task, dataset, dataset.split(name))
    task, unlike = signature.task.widened(part.class_names), novelty_of(signature, part)
    notes = [*dataset.reading_notes(), *dataset.notes, *unlike.notes]
    notes += [*Copies.find({name: part}).notes(task), *patient_notes(part)]
    notes += signature.task.testing_notes(Classes(part.labels, part.class_names))
    notes += covariate_notes(signature.covariates, part.columns)
    subgroups = subgroups_of(part, subgroup)
    if (seen := overlap_notes(source, model, part)) is not None:
        notes = seen + notes
    elif name == "train":
        notes.append(say.training_unrecorded())
    where = f" of the {name} split" if len(dict(dataset.splits())) > 1 else ""
    outputs = outputs_of_model(model, part.images, verbose, columns=part.columns)
    known = report_on(model, part, outputs, f"{len(part)} {part.kind.name}s{where}", notes)

    def widened(outputs: np.ndarray) -> Report:
        """The model gives the classes that it lacks a probability of 0."""
        padded = np.pad(outputs, ((0, 0), (0, task.width - known.task.width)))
        decisions = known.task.decide(outputs)
        return dataclasses.replace(
            known, task=task, outputs=padded, predictions=decisions, subgroups=subgroups
        )

    report, scores = widened(outputs), {}
    if signature.adapted and unlike.shift is None:  # Otherwise the images are not from its site.
        metric = report.task.main_metric
        score = f"{metric.replace('_', ' ')} {report.scores[metric]} on {report.method}"
        record_site_test(model, score)
    else:
        report = dataclasses.replace(report, notes=(*report.notes, *site_notes(model)))
    if robustness:
        predict, metric = Predictor(image_model_of(model)), report.task.main_metric
        with progress("Corrupting", verbose) as tell:
            for corruption, severity, images in each_corruption(part.images):
                outputs = with_covariates(model, predict(images), part.columns)
                scores[corruption, severity] = widened(outputs).scores[metric]
                tell(len(scores), 3 * len(CORRUPTIONS))
        scores = {(CLEAN, 0): report.scores[metric], **scores}
    return dataclasses.replace(report, robustness=scores, shift=unlike.shift)
