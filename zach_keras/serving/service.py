"""A model that answers many requests in shared batches, and counts what it has answered."""

import asyncio
import collections
from collections.abc import Mapping

import keras
import numpy as np
import prometheus_client as prometheus

from ..common import traced
from ..export.serving import answering, blank_inputs, input_specs
from ..inference.shift import LEAST_GROUP, described, drift
from ..inputs.case import as_cases
from ..models.signature import signature_of

Arrays = dict[str, np.ndarray]
BATCH = 32
RECENT = 200
"""The drift is that of so many last answers. Sixty numbers are kept of each, and no image."""


class Service:
    """Computes what a SavedModel's `serve_details` does."""

    def __init__(self, model: keras.Model) -> None:
        self.signature, self.specs = signature_of(model), input_specs(model, as_text=True)
        self.function = traced(answering(model, as_text=True)).get_concrete_function(*self.specs)
        self.function(*blank_inputs(self.specs).values())
        self._waiting: collections.deque[tuple[Arrays, asyncio.Future]] = collections.deque()
        self._turn, self._recent = asyncio.Lock(), collections.deque[np.ndarray](maxlen=RECENT)
        self.registry = prometheus.CollectorRegistry()
        ours: dict = {"namespace": "zach_keras", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "By HTTP status", ["status"], **ours)
        self.latency = prometheus.Histogram("request_seconds", "Time to answer", **ours)
        self._answers = prometheus.Counter("answers", "By the label given", ["label"], **ours)
        self._odd = prometheus.Counter("unfamiliar", "Answers for unfamiliar images", **ours)
        self._batches = prometheus.Summary("batch_rows", "Rows computed at once", **ours)
        prometheus.Gauge("drift", "Of recent images: over 1 is a shift", **ours).set_function(
            self._drift
        )

    def _drift(self) -> float:
        familiar, recent = self.signature.familiar, self._recent.copy()
        return (
            drift(familiar, np.array(recent)) if familiar and len(recent) >= LEAST_GROUP else np.nan
        )

    async def __call__(self, inputs: Arrays) -> Arrays:
        """Requests that arrive during one batch share the next."""
        self._waiting.append((inputs, answer := asyncio.get_running_loop().create_future()))
        async with self._turn:
            while not answer.done():
                batch = [self._waiting.popleft()]
                while self._waiting and self._fit_together(
                    batch[0][0], self._waiting[0][0], len(batch)
                ):
                    batch.append(self._waiting.popleft())
                requests, futures = zip(*batch, strict=True)
                answers = await asyncio.to_thread(self._computed, requests)
                for future, outputs in zip(futures, answers, strict=True):
                    future.set_result(outputs)
        return answer.result()

    @staticmethod
    def _fit_together(first: Arrays, other: Arrays, count: int) -> bool:
        return count < BATCH and first["images"].shape[1:] == other["images"].shape[1:]

    def _computed(self, requests: tuple[Arrays, ...]) -> list[Arrays]:
        inputs = [np.concatenate([one[spec.name] for one in requests]) for spec in self.specs]
        step = BATCH if self.signature.kind.is_flat else 1
        parts = [
            self._answered(*(x[n : n + step] for x in inputs))
            for n in range(0, len(inputs[0]), step)
        ]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        ends = np.cumsum([len(one["images"]) for one in requests])
        return [
            {name: values[start:end] for name, values in outputs.items()}
            for start, end in zip([0, *ends], ends, strict=False)
        ]

    def _answered(self, images: np.ndarray, *cells: np.ndarray) -> Mapping[str, np.ndarray]:
        outputs = {name: tensor.numpy() for name, tensor in self.function(images, *cells).items()}
        self._batches.observe(len(images))
        self._odd.inc(np.sum(outputs.get("unfamiliar", 0)))
        for label in outputs.get("label", [b""] * len(images)):
            self._answers.labels(label.decode()).inc()
        if self.signature.familiar:
            pixels = images.clip(0, 255).astype("uint8")
            self._recent.extend(
                described(as_cases(pixels) if self.signature.kind.joins_files else pixels)[0]
            )
        return outputs
