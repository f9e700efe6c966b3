"""Time our models against plain versions. Each has its own process, and they take turns."""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command

NAMES = {"ours": "zach-keras", "stock": "stock Keras", "torch": "PyTorch"}
RIVALS = {"zach-vit": ("stock", "torch"), "mdmlp": ("torch",)}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--model", nargs="+", default=list(RIVALS), choices=list(RIVALS))
    add("--rounds", type=arguments.positive, default=7, metavar="N", help="turns each (default: 7)")
    add("--seconds", type=float, default=1.0, metavar="S", help="of a turn, at least (default: 1)")
    add(
        "--end-to-end",
        metavar="DATA",
        help="instead, time the five-seed benchmark on DATA from start to exit, against one stock "
        "seed times five",
    )
    return parser


class Contender(contextlib.ExitStack):
    def __init__(self, framework: str, model: str, environment: dict[str, str]) -> None:
        super().__init__()
        self.log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self.process = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "benchmarks.contenders.contender", framework, model],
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


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.2f}x ({min(values):.2f} to {max(values):.2f})"


def compare(model: str, args: argparse.Namespace, plain: dict[str, str]) -> None:
    from zach_keras import create_model
    from zach_keras.evaluation.cost import multiply_accumulates
    from zach_keras.progress import progress
    from zach_keras.reporting.tables import Table

    from .contenders.contender import BATCH, CLASSES, PREDICTED, SHAPES

    has_torch = importlib.util.find_spec("torch") is not None
    frameworks = ["ours", *(name for name in RIVALS[model] if name != "torch" or has_torch)]
    # Forward and backward passes cost three times the forward pass.
    images, passes = {"train": BATCH, "predict": PREDICTED}, {"train": 3, "predict": 1}
    operations = multiply_accumulates(create_model(model, SHAPES[model], CLASSES[model]))
    with contextlib.ExitStack() as stack, progress(f"Timing {model}") as report:
        contenders, records = {}, {}
        for name in ("matmul", *frameworks):
            environment = dict(os.environ) if name in ("ours", "matmul") else plain
            contenders[name] = stack.enter_context(Contender(name, model, environment))
            for job in ["matmul"] if name == "matmul" else images:
                records[job, name] = Record(contenders[name].time(job))
                contenders[name].time(job)
        for turn in range(args.rounds):
            for (job, name), record in sorted(records.items(), reverse=bool(turn % 2)):
                record.seconds.append(contenders[name].time(job, args.seconds))
            report(turn + 1, args.rounds)
    peak_rate = 1024**3 / statistics.median(records["matmul", "matmul"].seconds)
    rows = []
    for job in images:
        for name in frameworks:
            record, ours = records[job, name], records[job, "ours"]
            seconds = statistics.median(record.seconds)
            ratios = [a / b for a, b in zip(record.seconds, ours.seconds, strict=True)]
            rows.append(
                [
                    job,
                    NAMES[name],
                    f"{1000 * seconds * BATCH / images[job]:.0f}",
                    f"{images[job] / seconds:.0f}",
                    "" if name == "ours" else _spread(ratios),
                    f"{max(0, record.first_call - seconds):.1f}",
                    f"{contenders[name].peak_bytes / 1e6:.0f}",
                    f"{operations * passes[job] * images[job] / seconds / peak_rate:.0%}",
                ]
            )
    header = ["Work", "Contender", f"ms a batch of {BATCH}", "Images/s", "Our speed-up (range)"]
    header += ["Compile (s)", "Peak memory (MB)", "Share of matmul rate"]
    note = (
        f"Medians of {args.rounds} alternating turns. Matrix products ran at "
        f"{2 * peak_rate / 1e9:.0f} GFLOPS; the share counts our model's arithmetic for all."
    )
    note += "" if has_torch else " PyTorch is not installed: pip install torch to compare with it."
    Table(f"{model} at {SHAPES[model][0]} px", header, rows, note).show()


def end_to_end(data: str, plain: dict[str, str]) -> None:
    def seconds(command: list[str], environment: dict[str, str]) -> float:
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", *command], env=environment, capture_output=True, text=True
        )
        if done.returncode:
            raise OSError(done.stderr[-2000:])
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as out:
        ours = seconds(["benchmarks.fewshot", "--dataset", data, "--out", out], plain)
    stock = 5 * seconds(["benchmarks.contenders.baselines", data], plain)
    print(f"Five seeds on {data}: {ours:.0f} s. Stock Keras, five times one seed: {stock:.0f} s.")
    print(f"Speed-up: {stock / ours:.2f}x, from one turn each.")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    plain = {**os.environ, "TF_FORCE_GPU_ALLOW_GROWTH": "true"}

    def work() -> None:
        os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # The contenders share a GPU.
        if args.end_to_end:
            end_to_end(args.end_to_end, plain)
        for model in () if args.end_to_end else args.model:
            compare(model, args, plain)

    return run_command(work)


if __name__ == "__main__":
    sys.exit(main())
