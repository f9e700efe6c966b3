"""Simulate every interval that zach-keras prints, and count how often it holds the truth."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.coverage", description=__doc__)
    add = parser.add_argument
    add("--trials", type=arguments.positive, default=1000, metavar="N", help="default: 1000 a case")
    add("--few", action="store_true", help="only a dozen cases, with one class an image")
    add("--out", metavar="FILE.csv", help="also write every case")
    return parser


def measure(args: argparse.Namespace) -> None:
    from zach_keras.files import write_csv

    from .measures import coverage

    outcomes = coverage.simulate(args.trials, args.few)
    coverage.summary(outcomes, args.trials).show()
    if args.out:
        write_csv(args.out, coverage.Outcome._fields, outcomes)


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
