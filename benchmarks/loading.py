"""Measure the reading of image files: its speed, its memory, and how well copies are found."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.loading", description=__doc__)
    add = parser.add_argument
    add("what", choices=["speed", "memory", "copies"])
    add("data", nargs="*", metavar="DATA", help="for copies: folders or tables of image files")
    add("--rounds", type=arguments.positive, default=5, metavar="N", help="turns each (default: 5)")
    add("--only", default="", metavar="WORDS", help="for memory: the rows with these words")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures import loading

    if args.what == "speed":
        loading.speed(args.rounds).show()
    elif args.what == "memory":
        loading.memory(args.only).show()
    else:
        loading.copies(args.data).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
