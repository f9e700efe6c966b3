"""A teacher's knowledge, and unlabelled images, put into the small model."""

import dataclasses
import functools
import itertools
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.copies import Copies
from ..data.dataset import Split
from ..data.decoding.files import read_again
from ..data.decoding.rule import Decoding
from ..data.inputs import load_inputs
from ..data.sources.listing import Reading
from ..data.sources.patients import patient_key
from ..errors import InputError, counted, listed
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.trained import class_names_of, decoding_of
from ..progress import Report
from ..targets import task_of
from ..training.fit import FitResult
from ..training.hints import Lessons, hints_from

Learner = Callable[..., FitResult]


def _ids(path: str, stated: str, pattern: str | None) -> set[str]:
    """All that could name an image's patient: what its file or row states, a folder, a word."""
    *folders, name = Path(path).with_suffix("").parts
    words = [word for word in re.split(r"[_ .]", name) if not word.isdecimal()]
    try:
        match = pattern and re.search(pattern, path)
    except re.error:  # It is a column's name.
        match = None
    matched = [match[min(1, match.re.groups)] or ""] if match else []
    return set(map(patient_key, [stated, *folders[-3:], *words, *matched]))


def load_unlabelled(
    source: Any, rule: Decoding, tested: Split | None = None, **options: Any
) -> tuple[Split, list[str]]:
    """The images, less copies of the tested ones and those of tested patients; and notes."""
    kept = {name: options[name] for name in ("skip_bad", "verbose", "encoding") if name in options}
    inputs = load_inputs(source, rule, Reading(**kept))
    files = None if inputs.files is None else np.fromiter(inputs.files, object)
    pool = Split(
        inputs.images,
        np.zeros(len(inputs.images), int),
        np.array(inputs.names, object),
        files=files,
    )
    notes, out = list(inputs.notes), np.zeros(len(pool), bool)
    if tested is not None:
        originals = Copies.find({"tested": tested, "pool": pool}).originals
        reasons = {"copies of tested images": np.isin(originals["pool"], originals["tested"])}
        if tested.groups is not None and inputs.patients:
            patients, pattern = (
                set(map(patient_key, map(str, tested.groups))),
                options.get("group_by"),
            )
            ids = (_ids(*pair, pattern) for pair in zip(inputs.names, inputs.patients, strict=True))
            reasons["of tested patients"] = np.array([bool(own & patients) for own in ids])
        for reason, rows in reasons.items():
            if names := list(itertools.compress(inputs.names, rows & ~out)):
                notes.append(
                    listed(
                        f"Left out {counted(len(names), 'unlabelled image')}: {reason}.", names, 10
                    )
                )
            out |= rows
    if out.all():
        raise InputError(
            "Every unlabelled image is a tested one, or of a tested patient. Give others."
        )
    notes.append(f"{counted(int((~out).sum()), 'unlabelled image')} were trained on too.")
    return pool.take(np.flatnonzero(~out)), notes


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
) -> FitResult:
    """Train the student on the labels, and on the teacher's probabilities for the pool.

    Without a pool, the teacher speaks on the labelled images themselves. If it has a probe's
    features, the student also learns to match those, on both kinds of image.

    Args:
        teacher: A trained model, or what trains one on `split`.
        larger: That teacher takes larger images than the student.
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
    answers = predict(seen)[:, list(map(known.index, names.names))].astype("float32")
    hints = describe and hints_from(np.vstack([describe(labelled_by(rule)), describe(seen)]))
    labelled_by.cache_clear()
    taught = Lessons(asked.images, answers, hints)
    fitted = student(split, checkpoint=checkpoint, report=stage(0.6, 1), watch=watch, taught=taught)
    weights, seconds = f"{fitted.weights}; taught by {origin}", time.perf_counter() - started
    return dataclasses.replace(fitted, weights=weights, seconds=seconds, notes=notes)
