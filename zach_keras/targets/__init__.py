"""What is predicted. A model stores the name of its `Task`; without one it is multiclass."""

from ..errors import InputError
from ..layers import ClassNames
from .multiclass import Multiclass
from .task import Task

__all__ = ["TASKS", "Task", "task_of"]

TASKS: dict[str, type[Task]] = {task.name: task for task in (Multiclass,)}


def task_of(names: ClassNames) -> Task:
    name = names.details.get("task", Multiclass.name)
    if name not in TASKS:
        raise InputError(f"This release has no task {name!r}. Upgrade zach-keras.")
    return TASKS[name](names)
