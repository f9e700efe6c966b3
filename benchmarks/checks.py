"""Measure claims of the manual, such as those on `model.fit`, risks and heat maps."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.checks", description=__doc__)
    add = parser.add_argument
    add("what", choices=["fit", "unfamiliar", "risks", "protocol", "projection", "peaks"])
    add("data", nargs="+", metavar="DATA", help="with train and test splits")
    add("--seeds", type=arguments.seed, nargs="+", default=[3, 5, 7], metavar="N")
    add("--reading", metavar="WORDS", help="for protocol: only the readings with these words")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures import checks, labelling, projection

    if args.what == "unfamiliar":
        checks.unfamiliar(args.data).show()
    elif args.what == "projection":
        sets = [labelling.Described.load(Path(source)) for source in args.data]
        projection.projection_table(sets, args.seeds).show()
    else:
        for source in args.data:
            getattr(checks, args.what)(source, args.seeds, *filter(None, [args.reading])).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
