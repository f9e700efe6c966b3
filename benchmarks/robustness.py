"""Score a folder's saved models under corruptions, FGSM and PGD."""

import argparse
import sys
from collections.abc import Sequence

from zach_cli import arguments
from zach_cli.process import run_command

from .grids import common


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.robustness", description=__doc__)
    common.add_folder_flags(parser)
    parser.add_argument(
        "--images", type=arguments.positive, metavar="N", help="a fixed sample (default: all)"
    )
    return parser


def measure(args: argparse.Namespace) -> None:
    from zach_keras.files import ensure_writable, write_csv
    from zach_keras.reporting import style

    from .grids.stored import with_data
    from .measures.robustness import COLUMNS, rows_of
    from .summaries import robustness_tables

    out = ensure_writable(args.out or args.folder)
    rows = [row for found in with_data(args) for row in rows_of(*found, args.images)]
    scores = robustness_tables.as_frame(rows)
    write_csv(out / "robustness.csv", COLUMNS, rows)
    for name, table in robustness_tables.tables(scores).items():
        table.show()
        table.write(out, name)
    style.save(robustness_tables.figure(scores), out / "robustness.png", out / "robustness.pdf")
    print(f"\nResults: {out / 'robustness.csv'}")


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    return run_command(lambda: measure(args))


if __name__ == "__main__":
    sys.exit(main())
