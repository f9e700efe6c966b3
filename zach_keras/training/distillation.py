"""Feature matching: beside its classes, a student predicts its teacher's features."""

from typing import NamedTuple, cast

import keras
import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd

from ..common import ceil_div
from ..inputs.stores import Images
from ..models.head import classifier_of
from ..models.parts import frozen_parts

WIDTH = 64
_FITTED_ROWS = 2000


class DistillationTargets(NamedTuple):
    """More images to train on, with a teacher's outputs in place of labels.

    `teacher_features` has a row for each labelled image, and then one for each of these.
    """

    images: Images
    outputs: np.ndarray
    teacher_features: np.ndarray | None = None


def principal_features(features: np.ndarray) -> np.ndarray:
    """Project on the strongest principal components, half whitened, at a mean variance of 1."""
    sample = features[:: ceil_div(len(features), _FITTED_ROWS)].astype("float64")
    scaler = StandardScaler().fit(sample)
    width = min(WIDTH, len(sample) - 1, sample.shape[1])
    _, strengths, axes = randomized_svd(scaler.transform(sample), width, random_state=0)
    kernel = (axes / scaler.scale_).T / np.sqrt(strengths + 1e-6)
    parts = np.array_split(features, ceil_div(len(features), _FITTED_ROWS))
    components = np.vstack([(part - scaler.mean_) @ kernel for part in parts])
    return (components / (components.std() or 1)).astype("float32")


def can_match_features(network: keras.Model) -> bool:
    """Tell whether the classifier reads a vector that the network learns, in its own graph."""
    classifier = classifier_of(network)
    return (
        isinstance(network, keras.Function)
        and not frozen_parts(network)
        and isinstance(classifier, keras.layers.Dense)
        and classifier in network.layers
        and len(classifier.input.shape) == 2
    )


def with_feature_outputs(
    network: keras.Model, width: int
) -> tuple[keras.Model, list[keras.Variable]]:
    """Add `width` outputs that predict a teacher's features. Also return their new weights."""
    if not width:
        return network, []
    features = cast(keras.Layer, classifier_of(network)).input
    guess = keras.layers.Dense(
        width, kernel_initializer="zeros", dtype="float32", name="teacher_features"
    )
    join = keras.layers.Concatenate(dtype="float32", name="with_feature_outputs")
    outputs = join([network.outputs[0], guess(features)])
    return keras.Model(network.inputs[0], outputs), guess.weights
