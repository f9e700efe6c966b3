"""A model that answers many requests in shared batches, and counts what it has answered."""

import asyncio
import collections
from collections.abc import Sequence

import keras
import numpy as np
import prometheus_client as prometheus

from ..common import traced
from ..export.serving import answering, blank_inputs, input_specs
from ..inference.predictor import never_alone
from ..inference.shift import LEAST_GROUP, Compared, drift
from ..models.signature import signature_of

Arrays = dict[str, np.ndarray]
BATCH = 32
RECENT = 200
"""The drift is measured over this many last answers. It keeps their descriptions, and no image."""


class Service:
    """Computes what a SavedModel's `serve_details` does, and why an image is unfamiliar."""

    def __init__(self, model: keras.Model) -> None:
        self.signature, self.specs = signature_of(model), input_specs(model, as_text=False)
        answers = answering(model, as_text=True, flagging=False)
        self._function = traced(answers).get_concrete_function(*self.specs)
        self._step = self.signature.kind.rows_at_once(BATCH)
        self._waiting: collections.deque[tuple[Arrays, asyncio.Future]] = collections.deque()
        self._turn = asyncio.Lock()
        self._recent = collections.deque[np.ndarray](maxlen=RECENT)
        self.example = self._answered(*blank_inputs(self.specs).values())
        self.registry = prometheus.CollectorRegistry()
        ours: dict = {"namespace": "zach_keras", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "By HTTP status", ["status"], **ours)
        self.latency = prometheus.Histogram("request_seconds", "Time to answer", **ours)
        self._labels = prometheus.Counter("answers", "By the label given", ["label"], **ours)
        self._odd = prometheus.Counter("unfamiliar", "Answers for unfamiliar images", **ours)
        self._batches = prometheus.Summary("batch_rows", "Rows computed at once", **ours)
        prometheus.Gauge("drift", "Over 1 is a shift", **ours).set_function(self._drift)
        self._recent.clear()

    def _drift(self) -> float:
        familiar, recent = self.signature.familiar, np.array(self._recent.copy())
        return drift(familiar, recent) if familiar and len(recent) >= LEAST_GROUP else np.nan

    async def __call__(self, inputs: Arrays) -> Arrays:
        """Answer for images and covariates' codes. Requests that arrive together share a batch."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((inputs, answer))
        async with self._turn:
            while not answer.done():
                await self._next_batch()
        return answer.result()

    async def _next_batch(self) -> None:
        count = min(self._step, len(self._waiting))
        requests, futures = zip(*(self._waiting.popleft() for _ in range(count)), strict=True)
        try:
            answers = await asyncio.to_thread(self._computed, requests)
        except Exception as error:  # Every request of the batch must hear of it.
            for future in futures:
                future.set_exception(error)
        else:
            for future, outputs in zip(futures, answers, strict=True):
                future.set_result(outputs)

    def _computed(self, requests: Sequence[Arrays]) -> list[Arrays]:
        inputs = [np.concatenate([one[spec.name] for one in requests]) for spec in self.specs]
        count = len(inputs[0])
        starts = range(0, count, self._step)
        parts = [self._answered(*(x[n : n + self._step] for x in inputs)) for n in starts]
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._batches.observe(count)
        self._odd.inc(np.sum(outputs.get("unfamiliar", 0)))
        for label in outputs.get("label", [b""] * count):
            self._labels.labels(label.decode()).inc()
        ends = np.cumsum([len(one["images"]) for one in requests])
        return [{k: v[rows] for k, v in outputs.items()} for rows in map(slice, [0, *ends], ends)]

    def _answered(self, images: np.ndarray, *cells: np.ndarray) -> Arrays:
        tensors = self._function(*(values[never_alone(images)] for values in (images, *cells)))
        outputs = {name: tensor.numpy()[: len(images)] for name, tensor in tensors.items()}
        if familiar := self.signature.familiar:
            compared = Compared(familiar, self.signature.kind.accepted(images))
            self._recent.extend(compared.descriptions)
            outputs |= {"unfamiliar": compared.flags, "reason": np.array(compared.reasons())}
        return outputs
