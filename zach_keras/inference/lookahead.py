"""Predicting for the first files while later ones are still being decoded.

Decoding small files is mostly Python, which keeps one core busy. The model runs on the others.
"""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import numpy as np

from ..inputs.stores import Images, batches
from ..progress import OnProgress
from .predictor import Predictor

_MOST_WAITING = 8
"""Decoding pauses while so many chunks of images wait for the model, which bounds the memory."""


def _key(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()


class Lookahead:
    """A `Predictor` that can be offered images before it is asked about them.

    Answers are looked up by an image's pixels. It therefore does no harm if an offered image is
    later left out or changed, and an image that was never offered is predicted when it is needed.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predict, self._pool = predictor, ThreadPoolExecutor(1)
        self._started: list[Future] = []
        self._answers: dict[bytes, np.ndarray] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _remember(self, images: np.ndarray) -> None:
        self._answers.update(zip(map(_key, images), self._predict(images), strict=True))

    def offer(self, images: np.ndarray) -> None:
        """Start on a batch of images, in another thread."""
        self._started.append(self._pool.submit(self._remember, images))
        if len(self._started) > _MOST_WAITING:
            self._started.pop(0).result()

    def __call__(self, images: Images, report: OnProgress | None = None) -> np.ndarray:
        while self._started:
            self._started.pop(0).result()
        if not self._answers:
            return self._predict(images, report)
        outputs: list[np.ndarray] = []
        for batch in batches(images):
            keys = list(map(_key, batch))
            if missing := [row for row, key in enumerate(keys) if key not in self._answers]:
                self._remember(batch[missing])
            outputs += [self._answers[key] for key in keys]
            if report:
                report(len(outputs), len(images))
        return np.stack(outputs)
