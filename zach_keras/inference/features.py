"""Features of a frozen backbone, computed once for each image."""

import hashlib
from collections.abc import Callable, Iterator

import keras
import numpy as np

from ..common import gpus
from ..inputs import kind_in
from ..inputs.stores import Images, batches
from .predictor import Predictor


def _batches(images: Images) -> Iterator[np.ndarray]:
    return batches(images, kind_in(images).rows_at_once(256))


def _on_gpu() -> bool:
    return keras.backend.backend() == "tensorflow" and bool(gpus())


class FeatureCache:
    """Remembers what a frozen backbone makes of each image, so that later fits reuse it.

    Attributes:
        allows_xla: Whether a GPU may compile the backbone. A learner sets it from its runtime.
    """

    LIMIT_BYTES = 2**32

    def __init__(self) -> None:
        self.allows_xla = True
        self._backbone = ""
        self._features: dict[bytes, np.ndarray] = {}

    def __call__(self, backbone: keras.Model, images: Images) -> np.ndarray:
        return np.concatenate(list(map(self.extractor(backbone), _batches(images))))

    def through(self, backbone: keras.Model, head: keras.Model) -> Callable[[Images], np.ndarray]:
        """Make a function from images to a head's outputs, which holds one batch of features."""
        extract, predict = self.extractor(backbone), Predictor(head)
        return lambda images: np.concatenate([predict(extract(x)) for x in _batches(images)])

    def extractor(self, backbone: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
        predict = (
            Predictor(backbone, self.allows_xla) if _on_gpu() else Predictor(backbone, batch_size=8)
        )
        if not backbone.weights:
            return predict
        identity = hashlib.sha256(repr(backbone.input_shape).encode())
        for values in backbone.get_weights():
            identity.update(values.tobytes())
        if identity.hexdigest() != self._backbone:
            self._backbone, self._features = identity.hexdigest(), {}

        def extract(images: np.ndarray) -> np.ndarray:
            keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
            missing = [row for row, key in enumerate(keys) if key not in self._features]
            new = dict(zip((keys[row] for row in missing), predict(images[missing]), strict=True))
            features = np.stack([new[key] if key in new else self._features[key] for key in keys])
            if (len(self._features) + len(new)) * features[0].nbytes <= self.LIMIT_BYTES:
                self._features.update(new)
            return features

        return extract
