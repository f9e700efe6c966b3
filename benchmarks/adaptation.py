"""What `adapt` gives at another clinic, and how often a shift is reported there and at home."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.adaptation", description=__doc__)
    add = parser.add_argument
    add("home", type=Path, metavar="HOME", help="with train and test splits")
    add("outside", type=Path, nargs="?", metavar="OUTSIDE", help="without it, only false alarms")
    add("--seeds", type=arguments.seed, nargs="+", default=[3, 5, 7], metavar="N")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures import adaptation

    adaptation.alarms(args.home, args.outside).show()
    if args.outside:
        adaptation.gains(args.home, args.outside, args.seeds).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
