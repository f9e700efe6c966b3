"""Training steps and predictions of contenders that take turns, each in its own process."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Sequence

from zach_keras.models.registry import create_model
from zach_keras.progress import progress
from zach_keras.reporting.tables import Table

from ..contenders.works import TORCH, WORKS, Work
from .cost import multiply_accumulates
from .processes import python_module

NAMES = {
    "ours": "zach-keras",
    "stock": "stock Keras",
    "torch": "PyTorch",
    "compiled": "torch.compile",
    "onnx": "onnxruntime",
}


class Contender(contextlib.ExitStack):
    def __init__(self, framework: str, work: Work, environment: dict[str, str]) -> None:
        super().__init__()
        self.log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = ["benchmarks.contenders.contender", framework, str(WORKS.index(work))]
        self.process = self.enter_context(
            subprocess.Popen(
                python_module(*command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                text=True,
                env=environment,
            )
        )
        self.peak_bytes = 0

    def time(self, job: str, least_seconds: float = 0) -> float:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([job, least_seconds]), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            self.log.seek(0)
            raise OSError(f"A contender stopped:\n{self.log.read()[-2000:]}")
        answer = json.loads(line)
        self.peak_bytes = answer["peak_bytes"]
        return answer["seconds"]


@dataclasses.dataclass
class Record:
    first_call: float
    seconds: list[float] = dataclasses.field(default_factory=list)


def spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.2f}x ({min(values):.2f} to {max(values):.2f})"


def compare(work: Work, rounds: int, turn_seconds: float, plain: dict[str, str]) -> Table:
    """Time our code against its rivals, which run in the environment `plain`."""
    has_torch = importlib.util.find_spec("torch") is not None
    frameworks = ["ours", *(name for name in work.rivals if name not in TORCH or has_torch)]
    # Forward and backward passes cost three times the forward pass.
    images, passes = work.images, {"train": 3, "predict": 1}
    operations = multiply_accumulates(create_model(work.model, work.shape, work.classes))
    with contextlib.ExitStack() as stack, progress(f"Timing {work.model}") as report:
        contenders, records = {}, {}
        for name in ("matmul", *frameworks):
            environment = dict(os.environ) if name in ("ours", "matmul") else plain
            contenders[name] = stack.enter_context(Contender(name, work, environment))
            for job in {"matmul": ["matmul"], "onnx": ["predict"]}.get(name, images):
                records[job, name] = Record(contenders[name].time(job))
                contenders[name].time(job)
        for turn in range(rounds):
            for (job, name), record in sorted(records.items(), reverse=bool(turn % 2)):
                record.seconds.append(contenders[name].time(job, turn_seconds))
            report(turn + 1, rounds)
    peak_rate = 1024**3 / statistics.median(records["matmul", "matmul"].seconds)
    rows = []
    for job in images:
        for name in (name for name in frameworks if (job, name) in records):
            record, ours = records[job, name], records[job, "ours"]
            seconds = statistics.median(record.seconds)
            ratios = [a / b for a, b in zip(record.seconds, ours.seconds, strict=True)]
            rows.append(
                [
                    job,
                    NAMES[name],
                    f"{1000 * seconds * work.batch / images[job]:.0f}",
                    f"{images[job] / seconds:.0f}",
                    "" if name == "ours" else spread(ratios),
                    f"{max(0, record.first_call - seconds):.1f}",
                    f"{contenders[name].peak_bytes / 1e6:.0f}",
                    f"{operations * passes[job] * images[job] / seconds / peak_rate:.0%}",
                ]
            )
    header = [
        "Work",
        "Contender",
        f"ms a batch of {work.batch}",
        "Images/s",
        "Our speed-up (range)",
    ]
    header += ["Compile (s)", "Peak memory (MB)", "Share of matmul rate"]
    note = (
        f"Medians of {rounds} alternating turns. Matrix products ran at "
        f"{2 * peak_rate / 1e9:.0f} GFLOPS; the share counts our model's arithmetic for all."
    )
    note += "" if has_torch else " PyTorch is not installed: pip install torch to compare with it."
    return Table(f"{work.model} at {work.shape[0]} px", header, rows, note)
