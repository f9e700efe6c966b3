"""Out-of-fold answers for every labelled image in seconds, by which wrong labels are found.

A trained network has learned its own training labels, the wrong ones too. A linear head on
features that owe nothing to any label can be cross-validated without training a network again.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..data.dataset import Split
from ..decoding.rule import Decoding
from ..inputs import conform, kind_in
from ..inputs.stores import Images
from ..layers import Wavelets
from ..tasks import Task
from ..training.heads import WAVELETS, Head, fit_head, wavelet_features
from ..training.plan import LEAST_SIDE

_COARSE_SIDE = 6


def fixed_features(images: Images, views: Sequence[int] = (0,)) -> np.ndarray:
    """Describe each row by its texture, and by a coarse map, since wavelets ignore position.

    A case or a volume gets the mean over its flat pictures.
    """
    pictures, owners = kind_in(images).pictures(images)
    coarse = conform(pictures, Decoding((_COARSE_SIDE, _COARSE_SIDE, pictures.shape[-1])))
    features = [np.asarray(coarse).reshape(len(pictures), -1).astype("float32") / 64]
    if min(pictures.shape[1:3]) >= LEAST_SIDE:
        features.append(wavelet_features(pictures, views))
    return pd.DataFrame(np.hstack(features)).groupby(owners).mean().to_numpy()


def linear_head(features: np.ndarray, split: Split, task: Task) -> Head:
    """Fit the default model's linear head. Its folds keep each of the split's groups whole."""
    with threadpool_limits(1):
        return fit_head(Wavelets(), WAVELETS, features, np.arange(len(split)), split, task)


def out_of_fold_outputs(features: np.ndarray, split: Split, task: Task) -> np.ndarray:
    """Predict each row by a head that did not see it, with all the classes counted equally."""
    return task.link.outputs(linear_head(features, split, task).held_out)
