"""Time `zach-keras serve` on a loopback port, beside batch prediction of the same files."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.serving", description=__doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .keras file")
    add("images", metavar="FOLDER", help="of image files to send")
    add("--rounds", type=arguments.positive, default=3, metavar="N", help="turns each (default: 3)")
    add("--soak", type=arguments.positive, default=10_000, metavar="N", help="requests, for memory")
    return parser


def measure(args: argparse.Namespace) -> None:
    from .measures.serving import load

    load(args.model, args.images, args.rounds, args.soak).show()


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
