"""Fits side by side, where one alone would leave cores or GPUs idle.

Each lane is a thread. Building and packaging a model touch state that all threads share, such as
Python's random generator, so lanes take turns at those, and only their training steps overlap. The
results are those of one fit after another.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from ..common import tf
from ..progress import OnProgress

Result = TypeVar("Result")


class Lane:
    """Where a fit trains: on a `device`, or by default wherever TensorFlow chooses."""

    def __init__(self, device: str | None = None, turn: "threading.Lock | None" = None) -> None:
        self.device, self.turn = device, turn
        self.keeping_last = functools.cache(functools.lru_cache(maxsize=1))
        """Gives a function that remembers its last result, for this lane alone."""

    def on_device(self) -> Any:
        return tf.device(self.device) if self.device else contextlib.nullcontext()

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        """Run a block on the lane's device, and let another lane have the turn meanwhile."""
        with contextlib.ExitStack() as stack:
            if self.turn:
                self.turn.release()
                stack.callback(self.turn.acquire)
            stack.enter_context(self.on_device())
            yield


_ONLY_LANE, _thread = Lane(), threading.local()


def current_lane() -> Lane:
    return getattr(_thread, "lane", _ONLY_LANE)


def side_by_side(
    jobs: Sequence[Callable[[OnProgress], Result]],
    devices: Sequence[str | None],
    on_progress: OnProgress | None = None,
) -> list[Result]:
    """Run jobs in a lane for each device, and return their results. A failure stops them all.

    Each job is given a function to tell of its progress.
    """
    shares, turn, stopped = [0.0] * len(jobs), threading.Lock(), threading.Event()

    def tell(number: int, done: float, total: float) -> None:
        if stopped.is_set():
            raise CancelledError
        shares[number] = done / total
        if on_progress:
            on_progress(sum(shares), len(jobs))

    def run(number: int) -> Result:
        with current_lane().turn or contextlib.nullcontext():
            tell(number, 0, 1)
            return jobs[number](functools.partial(tell, number))

    if min(len(jobs), len(devices)) < 2 or current_lane().turn:
        return [job(functools.partial(tell, number)) for number, job in enumerate(jobs)]
    lanes, numbers = iter([Lane(device, turn) for device in devices]), range(len(jobs))

    def start() -> None:
        _thread.lane = next(lanes)

    with ThreadPoolExecutor(len(devices), initializer=start) as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, number) for number in numbers]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            stopped.set()
    return [future.result() for future in futures]
