"""Predicting for the first files while later ones are still being decoded.

Decoding small files is mostly Python, which keeps one core busy. The model runs on the others.
"""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from ..inputs.stores import BATCH_BYTES, Images, batches
from ..progress import OnProgress

_GATHERED = 512
"""Offers are gathered up to so many images, or `BATCH_BYTES`: a short call leaves cores idle."""

_WAITING_BYTES = 2**28
"""Decoding pauses while so many pixels wait for the model, which bounds the memory."""


def unpadded_batches(images: Images) -> Iterator[np.ndarray]:
    """Read images in order. Rows whose lengths differ come one at a time."""
    return batches(images, 1 if images.shape[1] is None else None)


def _key(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()


class Lookahead:
    """Wraps a function of a batch, so that it can be offered images before it is asked about them.

    Answers are looked up by an image's pixels. It therefore does no harm if an offered image is
    later left out or changed, and an image that was never offered is predicted when it is needed.
    """

    def __init__(self, predict: Callable[[np.ndarray], np.ndarray]) -> None:
        self._predict, self._pool = predict, ThreadPoolExecutor(1)
        self._offered: list[np.ndarray] = []
        self._started: list[Future] = []
        self._answers: dict[bytes, np.ndarray] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _remember(self, images: np.ndarray, keys: list[bytes]) -> None:
        self._answers.update(zip(keys, self._predict(images), strict=True))

    def offer(self, images: np.ndarray) -> None:
        """Take some images, and start on them in another thread once there are enough."""
        self._offered.extend(images)
        if len(self._offered) < min(_GATHERED, BATCH_BYTES / images[0].nbytes):
            return
        images, self._offered = np.stack(self._offered), []
        self._started.append(self._pool.submit(self._remember, images, list(map(_key, images))))
        if len(self._started) * images.nbytes > _WAITING_BYTES:
            self._started.pop(0).result()

    def __call__(self, images: Images, report: OnProgress) -> np.ndarray:
        while self._started:
            self._started.pop(0).result()
        outputs: list[np.ndarray] = []
        for batch in unpadded_batches(images):
            keys = list(map(_key, batch))
            if missing := [row for row, key in enumerate(keys) if key not in self._answers]:
                self._remember(batch[missing], [keys[row] for row in missing])
            outputs += [self._answers[key] for key in keys]
            report(len(outputs), len(images))
        return np.stack(outputs)
