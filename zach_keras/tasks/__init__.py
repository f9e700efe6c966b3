"""What is predicted: a file a task. None of it needs Keras until a loss is computed."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..notes import Note
from .classification import UNKNOWN, marks
from .multiclass import Multiclass
from .multilabel import Multilabel
from .ordinal import Ordinal
from .regression import Regression
from .task import Task

__all__ = [
    "DEFAULT_TASK",
    "RULE_FIELDS",
    "TASKS",
    "UNKNOWN",
    "Task",
    "marks",
    "stored_task",
    "task_type",
]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Multiclass, Ordinal, Multilabel, Regression)
}
DEFAULT_TASK = Multiclass.name
RULE_FIELDS = ("names", "positive_class", "threshold", "class_weights")
"""The fields of a task that a `ClassNames` layer takes as arguments, beside its details."""


def task_type(labels: np.ndarray, stated: str | None = None) -> type[Task]:
    """The only task that labels of this form can have, or else the stated one."""
    implied = (task for task in TASKS.values() if task.is_implied_by(labels))
    return next(implied, TASKS[stated or DEFAULT_TASK])


def inferred_task(classes: Sequence[str]) -> tuple[type[Task], Note] | None:
    """The task that a source's classes show by themselves, if any, and a note that says so."""
    notes = ((task, task.inferred_from(classes)) for task in TASKS.values())
    return next(((task, note) for task, note in notes if note), None)


def stored_task(stored: Mapping[str, Any]) -> Task:
    """The inverse of `Task.as_dict`. Keys that are none of its fields are passed over."""
    if (name := stored.get("task", DEFAULT_TASK)) not in TASKS:
        raise InputError(f"This release has no task {name!r}. Upgrade zach-keras.")
    given = {field.name: stored.get(field.name) for field in dataclasses.fields(TASKS[name])}
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in given.items()
        if value is not None
    }
    return TASKS[name](**fields)
