"""Turn a run folder into one HTML page, figures (PNG, PDF) and tables (CSV, Markdown, LaTeX)."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from zach_cli.process import run_command


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("folder", metavar="DIR", help="the --out folder of a benchmark")
    parser.add_argument("--out", metavar="DIR", help="where to write (default: DIR)")
    parser.add_argument("--no-timing", action="store_true", help="do not time the models")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)

    def work() -> None:
        from .summaries.study_report import write_study_report

        page = write_study_report(
            Path(args.folder), Path(args.out or args.folder), not args.no_timing
        )
        print(f"Report: {page}")

    return run_command(work)


if __name__ == "__main__":
    sys.exit(main())
