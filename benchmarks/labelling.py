"""Play the labelling loop beside random choice, and count the planted wrong labels it finds."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.labelling", description=__doc__)
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA", help="with train and test splits")
    add("--seeds", type=arguments.positive, default=30, metavar="N", help="how many (default: 30)")
    add("--label-column", metavar="NAME", help="a table's column of labels")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures import labelling

    sets = [labelling.Described.load(source, args.label_column) for source in args.data]
    labelling.choosing_table(sets, args.seeds).show()
    labelling.checking_table(sets, args.seeds).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
