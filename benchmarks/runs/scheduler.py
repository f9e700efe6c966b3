"""Running what a folder lacks, side by side, in processes that are replaced as they go.

Keras does not give back all the memory of a fit, and a run that is killed must not take the rest
with it, so no run is trained in the calling process.
"""

import contextlib
import dataclasses
import json
import math
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from zach_keras.common import cpu_cores, gpus, memory_bytes
from zach_keras.models.registry import model_spec
from zach_keras.progress import OnProgress, console, progress

from .execute import execute
from .folder import RunFolder
from .spec import Run

RUNS_A_PROCESS = 5
MOST_THREADS = 4
JOB_BYTES = 3 * 2**30


@dataclasses.dataclass(frozen=True)
class Failure:
    """A run that did not finish. `expected` is true if its user can put the cause right."""

    run: Run
    reason: str
    expected: bool = False


def _is_large(run: Run) -> bool:
    return math.prod(run.data.image_shape[-3:-1]) > 64**2 or run.weights is not None


def threads_for(run: Run) -> int:
    """Choose a run's threads. They change the order of sums, so they ignore the number of jobs."""
    alone = _is_large(run) or run.shots is None
    return cpu_cores() if alone else min(cpu_cores(), MOST_THREADS)


def automatic_jobs(runs: Sequence[Run]) -> int:
    """Choose one job a GPU, or on a CPU two threads a core within memory. Large runs go alone."""
    if any(run.runtime.strategy_name() != "single" for run in runs):
        return 1
    if gpus():
        return len(gpus())
    if any(_is_large(run) or run.shots is None for run in runs) or not hasattr(os, "sysconf"):
        return 1
    by_cores = min(cpu_cores(), 2 * cpu_cores() // threads_for(runs[0]))
    return max(1, min(by_cores, memory_bytes() // JOB_BYTES))


class _Worker:
    """One slot's process. It is kept for the seeds of one configuration, which compile once."""

    def __init__(self, folder: RunFolder, slot: int) -> None:
        self.folder, self.slot = folder, slot
        self.process: subprocess.Popen | None = None
        self.configuration: tuple = ()
        self.served = 0

    def _start(self, run: Run) -> subprocess.Popen:
        self.stop()
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        if len(gpus()) > 1 and run.runtime.strategy_name() == "single":
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            names = visible.split(",") if visible else list(map(str, range(len(gpus()))))
            environment["CUDA_VISIBLE_DEVICES"] = names[self.slot % len(names)]
        self.log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.served = 0
        arguments = [str(self.folder.path), str(threads_for(run))]
        return subprocess.Popen(
            [sys.executable, "-m", "benchmarks.runs.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env=environment,
        )

    def attempt(self, run: Run, report: OnProgress) -> dict[str, Any]:
        configuration = (run.data, run.model, run.options, threads_for(run))
        # A frozen backbone's features are worth more than the memory that a new process saves.
        worn = self.served >= RUNS_A_PROCESS and "frozen" not in model_spec(run.model).groups
        if self.process is None or worn or configuration != self.configuration:
            self.process, self.configuration = self._start(run), configuration
        process = self.process
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(run.to_json(), file=process.stdin, flush=True)
        for line in process.stdout:
            if not line.startswith('{"state"'):
                continue
            answer = json.loads(line)
            if answer["state"] != "running":
                self.served += answer["state"] != "busy"
                return answer
            report(answer["share"], 1)
        status = process.wait()
        self.log.seek(0)
        reason = f"Its process ended with status {status}."
        reason += " It may have run out of memory." if status == -9 else self.log.read()[-2000:]
        self.stop()
        return {"state": "failed", "reason": reason}

    def stop(self) -> None:
        if (process := self.process) is not None:
            self.process = None
            process.kill()
            process.wait()
            for stream in (process.stdin, process.stdout, self.log):
                with contextlib.suppress(OSError):
                    stream and stream.close()


def run_all(
    runs: Sequence[Run], folder: RunFolder, jobs: int | None = None, verbose: bool = True
) -> list[Failure]:
    """Finish every run that the folder lacks, and return those that failed.

    Args:
        runs: What should be in the folder.
        folder: The folder that `RunFolder.create` made.
        jobs: Runs at a time. Default: see `automatic_jobs`.
        verbose: Show progress, and a line for each run.
    """
    if runs and runs[0].runtime.strategy_name() == "multi-worker":
        return _run_in_cluster(runs, folder, verbose)
    missing = list({r.relative_path(): r for r in runs if folder.result(r) is None}.values())
    if verbose and len(missing) < len(runs):
        console.print(f"Skipping {len(runs) - len(missing)} finished runs of {len(runs)}.")
    pending: queue.SimpleQueue[tuple[int, Run]] = queue.SimpleQueue()
    for item in enumerate(missing):
        pending.put(item)
    shares, failures, stopping = [0.0] * len(missing), [], threading.Event()

    def serve(worker: _Worker, report: OnProgress) -> None:
        def update(share: float, _: float) -> None:
            shares[index] = share
            report(sum(shares), len(shares))

        while not stopping.is_set():
            try:
                index, run = pending.get_nowait()
            except queue.Empty:
                break
            answer = worker.attempt(run, update)
            if answer["state"] == "busy" or stopping.is_set():
                pending.put((index, run))
                time.sleep(0.5)
                continue
            update(1, 1)
            if answer["state"] == "failed":
                worker.stop()
                failures.append(Failure(run, answer["reason"], answer.get("expected", False)))
                with contextlib.suppress(OSError):
                    folder.record_failure(run, answer["reason"])
            if verbose:
                console.print(f"{run}: {answer['state']}")
        worker.stop()

    count = min(jobs or automatic_jobs(missing), len(missing)) if missing else 0
    workers = [_Worker(folder, slot) for slot in range(count)]
    with progress("Training", verbose) as report, ThreadPoolExecutor(count or 1) as pool:
        try:
            for future in [pool.submit(serve, worker, report) for worker in workers]:
                future.result()
        finally:
            stopping.set()
            for worker in workers:
                if process := worker.process:
                    process.kill()
    folder.write_results()
    return failures


def _run_in_cluster(runs: Sequence[Run], folder: RunFolder, verbose: bool) -> list[Failure]:
    """Every machine trains every run in step, so the first fault ends the command."""
    devices = runs[0].runtime.devices()
    for run in runs:
        with folder.lock(run) if devices.is_chief else contextlib.nullcontext():
            if not devices.from_chief(devices.is_chief and folder.result(run) is not None):
                with progress(str(run), verbose and devices.is_chief) as report:
                    execute(run, folder, report, write=devices.is_chief)
    return []
