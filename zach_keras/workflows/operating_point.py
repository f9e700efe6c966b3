"""Planning where each fit is calibrated and gets its threshold: never on its tested images."""

import dataclasses
from collections.abc import Sequence

from ..data.dataset import Split
from ..errors import InputError
from ..learners.calibrated import Calibrated, CrossFitted, shortage_for_inner_folds
from ..learners.learner import Learner
from ..tasks import Task
from ..tasks.calibrator import Goal
from .pool import Pool


@dataclasses.dataclass(frozen=True, eq=False)
class OperatingPoint:
    """How a goal will be met. With neither `validation` nor `in_folds`, models stay as trained.

    Attributes:
        goal: What the user asks of the probabilities and the threshold.
        threshold: The user's own threshold, which holds for the calibrated probabilities.
        validation: The validation split, if it is what the model is calibrated on.
        in_folds: Whether each fit is calibrated in inner folds of its own training images.
    """

    goal: Goal
    threshold: float | None = None
    validation: Split | None = None
    in_folds: bool = False

    def planned(
        self, task: Task, learner: Learner, trains: Sequence[Split], validation: Split | None
    ) -> "OperatingPoint":
        """Choose the images to calibrate on, and fail before any training if they are too few.

        Args:
            task: The task, with any threshold that the user gave.
            learner: The learner to calibrate.
            trains: The training images of each fit of the run.
            validation: Images that are neither trained on nor tested on, if there are any.
        """
        goal, calibrator = self.goal, task.calibrator()
        is_needed = goal.asked or calibrator.is_required
        is_wanted = learner.recipe.temperature and not task.stored_thresholds()
        if not (is_needed or is_wanted):
            return dataclasses.replace(self, validation=None, in_folds=False)
        if validation and not calibrator.shortage(goal, validation.labels, ""):
            return dataclasses.replace(self, validation=validation, in_folds=False)
        where = "the training images" if len(trains) == 1 else "the training images of one fold"
        for train in trains if goal.asked else ():
            if shortage := shortage_for_inner_folds(goal, task, train, where):
                raise InputError(shortage)
        # Inner folds would triple the time of a network, so only a goal is worth them.
        is_cheap = len(trains) > 1 and learner.refits_quickly
        return dataclasses.replace(self, validation=None, in_folds=is_needed or is_cheap)

    def cross_fitted(self, learner: Learner, pool: Pool | None, train: Split) -> Learner:
        """Wrap the learner of images, so that it leaves out-of-fold outputs if they are needed."""
        if not self.in_folds:
            return learner
        unseen = pool.without(train, "training").split if pool else None
        inner = learner.with_unlabelled(unseen or None)
        return CrossFitted(learner=learner, inner=inner, goal=self.goal, **learner.shared())

    def calibrated(self, learner: Learner) -> Learner:
        """Wrap the whole learner, with any covariates, so that its models meet the goal."""
        if not (self.in_folds or self.validation):
            return learner
        return Calibrated(
            learner=learner,
            goal=self.goal,
            threshold=self.threshold,
            held_out=self.validation,
            **learner.shared(),
        )
