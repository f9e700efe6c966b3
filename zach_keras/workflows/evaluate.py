"""Scoring a trained model on labelled images."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from ..data.copies import Copies
from ..data.dataset import Split
from ..data.sources.listing import reading_note
from ..errors import WARNING, abbreviated
from ..evaluation.assessment import subgroups_of
from ..evaluation.corruptions import CLEAN, CORRUPTIONS, each_corruption
from ..evaluation.protocols import patient_notes
from ..files import PathLike
from ..inference.calibration import rule_in_words
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.trained import class_names_of, decoding_of, load_model, network_of
from ..progress import progress
from ..reporting.model_report import Report
from ..runs.fingerprints import overlap_notes
from ..targets import task_of
from .loading import default_split, in_model_classes, load_for_model, novelty_of
from .predict import probabilities_of


def report_on(
    model: keras.Model,
    split: Split,
    probabilities: np.ndarray,
    method: str,
    notes: Sequence[str],
    **more: Any,
) -> Report:
    """Apply a model's decision rule to its probabilities. `more` are other fields of a `Report`."""
    names = class_names_of(model)
    task, details = task_of(names), names.details
    name = details.get("model", network_of(model).name)
    fields = {
        "class_names": names.names,
        "probabilities": probabilities,
        "predictions": task.decide(probabilities),
        "positive_class": names.positive_class or task.positive,
        "threshold": names.threshold,
        "prevalence": details.get("rule", {}).get("prevalence"),
        "task_name": task.name,
        "thresholds": details.get("thresholds", {}),
        "class_weights": names.class_weights,
        "model_name": f"{name} model of {model.count_params():,} parameters",
        "rule": rule_in_words(names),
        "decoding": decoding_of(model),
    }
    return Report(split, method=method, notes=tuple(notes), **fields | more)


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
        >>> found = zk.evaluate(model, (images, labels))
        >>> print(found.scores["accuracy"])
        1.000 (0.858 to 1.000)
        >>> found.write_report("evaluation.html")
    """
    source, model = model, load_model(model)
    names = class_names_of(model)
    dataset = load_for_model(model, data, verbose=verbose, **load_options)
    name = split or default_split(dataset)
    part, every = in_model_classes(model, dataset, dataset.split(name))
    task = task_of(ClassNames(every, details={"task": names.task}))
    new, present = (
        every[len(names.names) :],
        set(itertools.compress(every, part.counts(len(every)))),
    )
    notes, unlike = reading_note(dataset.inferred), novelty_of(model, part)
    notes += [*dataset.notes, *unlike.notes, *Copies.find({name: part}).notes(task)]
    notes += patient_notes(part)
    if new:
        notes.append(
            f"{WARNING}Unknown to the model, so always counted as errors, are some classes: "
            f"{abbreviated(new)}."
        )
    if absent := [label for label in names.names if label not in present]:
        notes.append(
            f"{WARNING}the data lacks {len(absent)} of the model's {task.noun}. "
            f"It has no images of: {abbreviated(absent, 20)}."
        )
    subgroups = subgroups_of(part, subgroup)
    if (seen := overlap_notes(source, model, part)) is not None:
        notes = seen + notes
    elif name == "train":
        notes.append("If the model was trained on any of these images, the scores flatter it.")
    where = f" of the {name} split" if len(dict(dataset.splits())) > 1 else ""
    probabilities = probabilities_of(model, part.images, verbose)
    known = report_on(model, part, probabilities, f"{len(part)} {part.kind.name}s{where}", notes)

    def widened(values: np.ndarray) -> Report:
        found: dict[str, Any] = {"probabilities": np.pad(values, ((0, 0), (0, len(new))))}
        found["predictions"] = known.task.decide(values)
        found["class_weights"] = names.class_weights and (*names.class_weights, *[1.0] * len(new))
        return dataclasses.replace(known, class_names=every, subgroups=subgroups, **found)

    report, scores = widened(probabilities), {}
    if robustness:
        predict, metric = Predictor(model), report.task.main_metric
        with progress("Corrupting", verbose) as tell:
            for corruption, severity, images in each_corruption(part.images):
                scores[corruption, severity] = widened(predict(images)).scores[metric]
                tell(len(scores), 3 * len(CORRUPTIONS))
        scores = {(CLEAN, 0): report.scores[metric], **scores}
    return dataclasses.replace(report, robustness=scores, shift=unlike.shift)
