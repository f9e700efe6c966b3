"""What is predicted. A model stores the name of its `Task`; without one it is multiclass."""

from ..errors import InputError
from ..layers import ClassNames
from .multiclass import Multiclass
from .multilabel import Multilabel
from .ordinal import Ordinal
from .task import UNKNOWN, Task, marks

__all__ = ["TASKS", "UNKNOWN", "Task", "marks", "task_of"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Multiclass, Ordinal, Multilabel)}


def task_of(names: ClassNames) -> Task:
    if names.task not in TASKS:
        raise InputError(f"This release has no task {names.task!r}. Upgrade zach-keras.")
    return TASKS[names.task](names)
