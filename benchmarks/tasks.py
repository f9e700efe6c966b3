"""Measure the default model on grades, several findings, cases and volumes."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks", description=__doc__)
    add = parser.add_argument
    add(
        "what",
        choices=["grades", "volumes", "mosaics", "cases", "clips"],
        help="mosaics and cases are constructed from the images of DATA",
    )
    add("data", metavar="DATA", help="with train, val and test splits; clips need none")
    add("--positive-class", metavar="NAME", help="for cases: one such image makes a case positive")
    add("--seeds", type=arguments.seed, nargs="+", default=[3, 5, 7], metavar="N")
    add("--split", choices=["val", "test"], default="test", help="to score; develop on val")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures import tasks

    if args.what == "clips":
        for seed in args.seeds:
            tasks.clips(args.data, seed).show()
        return
    more = [args.positive_class] if args.what == "cases" else []
    tasks.table(getattr(tasks, args.what)(args.data, args.split, *more), args.seeds).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
