"""Ways from labelled images to a model: a file each. Some are made of others."""

from typing import Any

from ..errors import InputError, arg
from ..models.signature import image_model_of
from ..models.trained import load_model
from .auto import Auto
from .distilled import Distilled
from .learner import Learner
from .linear import LinearProbe
from .network import Network

LEARNERS: dict[str, type[Learner]] = {"auto": Auto}
"""What can be named as a model or as a teacher, beside the models of the registry."""


def named_learner(name: object) -> type[Learner] | None:
    return LEARNERS.get(name) if isinstance(name, str) else None


def make_learner(
    model: Any = None, teacher: Any = None, unlabelled: bool = False, **shared: Any
) -> Learner:
    """Build the learner that `zk.fit`'s arguments ask for. `shared` holds `Learner`'s fields."""
    if named := named_learner(model):
        learner = named(**shared)
    else:
        learner = Network(model=model, **shared)
        learner = LinearProbe(model=model, **shared) if learner.spec.logistic_c else learner
    if teacher is None and not unlabelled:
        return learner
    if type(learner) is not Network:
        raise InputError(
            f"{arg('teacher')} and {arg('unlabelled')} teach a network that is trained, such as "
            f"the default. Leave out {arg('model')}."
        )
    if named := named_learner(teacher):  # The weights are then the teacher's.
        return Distilled(model=model, teacher=named(**shared), **learner.shared(weights=None))
    return Distilled(model=model, teacher=teacher and image_model_of(load_model(teacher)), **shared)
