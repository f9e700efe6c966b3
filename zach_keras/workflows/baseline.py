"""The linear model on pixels that a report sets beside the trained one."""

import numpy as np

from ..data.dataset import Split
from ..data.sampling import rows_by_class
from ..data.signature import Signature
from ..decoding.rule import Decoding
from ..evaluation.assessment import Assessment
from ..evaluation.cross_validation import cross_validate
from ..evaluation.protocols import EvaluationProtocol
from ..inputs import conform
from ..learners.linear import LinearProbe
from ..models.linear import LARGEST_VOLUME_SIDE
from ..tasks import Task
from ..training.runtime import Runtime

MOST_IMAGES = 2000
LARGEST_SIDE = {2: 32, 3: LARGEST_VOLUME_SIDE}
"""The side that images are reduced to, by their number of axes."""


def linear_baseline(protocol: EvaluationProtocol, task: Task) -> Assessment:
    """Fit a linear model under the same splits, to a small and balanced sample of each.

    It has no threshold: the model's would mean nothing on its scale.
    """
    tested, task = protocol.tested, task.without_thresholds()
    *sides, channels = tested.images.shape[1:]
    shape = (*(side and min(side, LARGEST_SIDE[tested.kind.axes]) for side in sides), channels)

    def small(split: Split) -> Split:
        if split is not tested:
            labels, names = task.as_classes(split.labels)
            each = max(1, MOST_IMAGES // len(names))
            split = split.take(rows_by_class(labels, each, np.random.RandomState(0)))
        return Split(conform(split.images, Decoding(shape)), split.labels, task=task.name)

    learner = LinearProbe(model="logreg", runtime=Runtime("single"))
    folds = cross_validate(learner, Signature(task, Decoding(shape)), protocol.with_images(small))
    return folds.assessed(protocol)
