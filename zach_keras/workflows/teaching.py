"""A teacher's knowledge, and unlabelled images, put into the small model."""

import dataclasses
import functools
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from ..data.dataset import Split
from ..data.decoding.files import read_again
from ..data.decoding.rule import Decoding
from ..errors import InputError
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.trained import class_names_of, decoding_of
from ..progress import Report
from ..targets import task_of
from ..training.fit import FitResult
from ..training.hints import Lessons, hints_from

Learner = Callable[..., FitResult]


def teacher_rule(split: Split, rule: Decoding) -> Decoding:
    """Twice the student's size, if the files have that much to give."""
    sides = [] if split.files is None else [min(f.height, f.width) for f in split.files]
    if not sides or np.median(sides) < 1.3 * min(rule.sides) or np.prod(rule.sides) > 128**2:
        return rule
    *length, height, width, channels = rule.shape
    return dataclasses.replace(rule, shape=(*length, 2 * height, 2 * width, channels))


def fit_taught(
    split: Split,
    names: ClassNames,
    student: Learner,
    teacher: Learner | keras.Model,
    larger: bool,
    pool: Split | None,
    checkpoint: Path | None = None,
    report: Report | None = None,
    watch: Split | None = None,
    balanced: bool = True,
) -> FitResult:
    """Train the student on the labels, and on the teacher's probabilities for the pool.

    Without a pool, the teacher speaks on the labelled images themselves. If it has a probe's
    features, the student also learns to match those, on both kinds of image.

    Args:
        teacher: A trained model, or what trains one on `split`.
        larger: That teacher takes larger images than the student.
        balanced: The student is shown its classes equally often, so it learns no risks.
    """
    started, asked = time.perf_counter(), split if pool is None else pool
    labelled_by = functools.cache(functools.partial(read_again, split))
    notes: tuple[str, ...] = ()

    def stage(start: float, end: float) -> Report | None:
        return report and (lambda done, total: report(start + (end - start) * done / total, 1))

    predict: Callable[..., np.ndarray]
    describe = None
    if isinstance(teacher, keras.Model):
        predict, model, origin = Predictor(teacher), teacher, "a given model"
    else:
        rule = Decoding.from_dict(names.details.get("decoding"), split.images.shape[1:])
        rule = teacher_rule(split, rule) if larger else rule
        state = checkpoint and checkpoint.with_name(f"{checkpoint.stem}-teacher.npz")
        shown = dataclasses.replace(split, images=labelled_by(rule))
        fitted = teacher(shown, checkpoint=state, report=stage(0, 0.6))
        predict, model, notes = (
            fitted.predictor(),
            fitted.model,
            tuple(f"The teacher. {n}" for n in fitted.notes),
        )
        describe, origin = fitted.features, f"a model that started from {fitted.weights}"
    known = class_names_of(model).names
    if task_of(class_names_of(model)).independent != task_of(names).independent:
        raise InputError(f"The teacher's task is {class_names_of(model).task}, not {names.task}.")
    if set(known) != set(names.names):
        raise InputError(f"The teacher's classes are not the data's. It has: {', '.join(known)}.")
    rule = decoding_of(model)
    seen = labelled_by(rule) if pool is None else read_again(pool, rule)
    answers = class_names_of(model).weighted(predict(seen)) if balanced else predict(seen)
    answers = answers[:, list(map(known.index, names.names))].astype("float32")
    hints = describe and hints_from(np.vstack([describe(labelled_by(rule)), describe(seen)]))
    labelled_by.cache_clear()
    taught = Lessons(asked.images, answers, hints)
    fitted = student(split, checkpoint=checkpoint, report=stage(0.6, 1), watch=watch, taught=taught)
    weights, seconds = f"{fitted.weights}; taught by {origin}", time.perf_counter() - started
    return dataclasses.replace(fitted, weights=weights, seconds=seconds, notes=notes)
