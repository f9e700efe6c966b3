"""How often a heat map's peak lies on the object, in images whose objects have known places."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.pointing", description=__doc__)
    add = parser.add_argument
    add("data", metavar="DATA", help="images of one centred object, with train and test splits")
    add("--epochs", type=arguments.positive, default=15, metavar="N", help="default: 15")
    add("--seed", type=arguments.seed, default=3, metavar="N")
    add("--out", default="pointing.png", metavar="FILE", help="a .png or a .pdf of some maps")
    return parser


def measure(args: argparse.Namespace) -> None:
    from pathlib import Path

    from zach_keras.errors import InputError
    from zach_keras.reporting import style

    from .measures.pointing import study

    if Path(args.out).suffix not in (".png", ".pdf"):
        raise InputError(f"--out must name a .png or a .pdf file, not {args.out}.")
    table, figure = study(args.data, args.epochs, args.seed)
    table.show()
    style.save(figure, Path(args.out))


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
