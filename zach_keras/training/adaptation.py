"""Moving a trained model's batch norm towards another site's images, without their labels."""

import keras
import numpy as np

from ..inputs import kind_in
from ..inputs.stores import Images
from ..models.head import features_before
from ..models.parts import walk
from .pipeline import Batches, Order
from .statistics import refresh_batch_norm, running_statistics
from .tying import tie_statistics

MOST_IMAGES = 256
MOST_SHARE, HALF_SHARE_AT = 0.7, 8
"""The new statistics' weight grows to `MOST_SHARE`, and has half of that at so many images."""
_BATCH = 32


def adapt_batch_norm(model: keras.Model, images: Images, strata: np.ndarray) -> bool:
    """Change the model in place, and say whether it has any batch norm that trains.

    Args:
        model: A model that takes raw pixels.
        images: The new site's images.
        strata: Their predicted classes. Each is shown equally often, as in training, so that a
            site's mix of classes is not taken for its scanner.
    """
    norms = (layer for layer in walk(model) if isinstance(layer, keras.layers.BatchNormalization))
    if not (trained := [layer for layer in norms if layer.trainable]):
        return False
    upstream = features_before(model, trained[-1])  # Without a frozen backbone beside it.
    stem = keras.Model(upstream.input, trained[-1](upstream.output))
    variables = [variable for variable, _ in running_statistics(stem)]
    old = [variable.numpy() for variable in variables]
    order = Order(kind_in(images).batch_size(images, _BATCH), MOST_IMAGES, balanced=True)
    batches = Batches(images, np.zeros((len(strata), 1), "float32"), strata, order, seed=0)
    refresh_batch_norm(stem, batches.between(0, order.steps))
    share = MOST_SHARE * len(strata) / (len(strata) + HALF_SHARE_AT)
    for variable, before in zip(variables, old, strict=True):
        variable.assign(share * variable.numpy() + (1 - share) * before)
    for network in (layer for layer in walk(model) if isinstance(layer, keras.Model)):
        tie_statistics(network)
    return True
